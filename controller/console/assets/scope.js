// The scope's link to the rig, and its controls. The rig's own text is only ever set as text.
"use strict";

const TOKEN = new URLSearchParams(location.search).get("token");
// A jog lapses in the loop unless it is renewed, so a page that goes away cannot leave one running.
const JOG_RENEWAL_MS = 80;
const STALE_MS = 1000;

let traces = null;
let rig = null; // The latest status.
let link = "connecting"; // Or "starting", "live", "no link" or "ended".
let heardAt = performance.now();
let jogSpeed = 0;

function say(id, text) {
  byId(id).textContent = text ?? "";
  byId(id).hidden = !text;
}

// Why the rig did not take it, or nothing if it did.
async function post(action, body) {
  try {
    const reply = await fetch(`api/${action}`, {
      method: "POST",
      headers: { Authorization: `Bearer ${TOKEN}`, "Content-Type": "application/json" },
      body: JSON.stringify(body),
      signal: AbortSignal.timeout(3000),
    });
    return await reply.text();
  } catch {
    return `The rig did not answer "${action}". If it is moving, use its emergency stop.`;
  }
}

async function ask(action, body = {}) {
  const refusal = await post(action, body);
  say("refusal", refusal);
  return !refusal;
}

function setUp() {
  traces = new Traces(rig);
  document.title = `${rig.rig_name} · Stiction scope`;
  byId("name").textContent = rig.rig_name;
  byId("about").textContent = `${rig.law} · ${figure(1 / rig.period_s)} Hz`;
  byId("now-label").textContent = rig.speed_mode ? "Speed" : "Position";
  byId("jog-label").textContent = `Jog at (${rig.unit}/s)`;
  byId("jog").elements.speed.value = figure(rig.speed_limit / 25, 1);
  byId("jog").hidden = rig.axes > 1;
  const range = rig.travel && !rig.speed_mode ? `, ${rig.travel.map((end) => figure(end)).join(" to ")}` : "";
  for (let axis = 0; axis < rig.axes; axis++) {
    const text = rig.axes > 1 ? `Axis ${axis + 1}` : `Set-point (${traces.unit}${range})`;
    const label = element("label", byId("set-point"), "", text);
    Object.assign(element("input", label), { type: "number", step: "any", required: true });
  }
  byId("set-point").append(byId("set-point").querySelector("button"));
}

function showState() {
  const live = link === "live";
  const state = live || rig?.state === "faulted" ? (rig.stopping ? "stopping" : rig.state) : link;
  Object.assign(byId("state"), { textContent: state, className: state });
  document.body.classList.toggle("stale", link === "no link");
  const notices = {
    "no link": "No news from the rig. It may still be moving, and what you see here is old.",
    ended: "The run has ended. You can still zoom and scroll through its last minute.",
  };
  say("link", notices[link]);
  if (link === "ended") say("refusal", "");
  byId("move").disabled = state !== "armed";
  byId("tuning").disabled = byId("reset").disabled = !live;
  byId("arm").disabled = !live || rig.state !== "disarmed";
  byId("stop").disabled = link === "ended";
  if (byId("move").disabled) jogSpeed = 0;
}

function showStatus() {
  say("fault", rig.fault);
  byId("missed").textContent = rig.missed_ticks;
  byId("arm").hidden = !rig.serving || rig.state === "faulted";
  byId("reset").hidden = !rig.serving || rig.state !== "faulted";
  for (const input of byId("gains").querySelectorAll("input")) {
    // What is being typed stays, until the rig's own value changes.
    const value = figure(rig.gains[input.name]);
    if (input.defaultValue !== value) input.value = input.defaultValue = value;
  }
  for (const button of byId("learning").children) button.ariaPressed = button.value === rig.learning;
}

function connect() {
  const socket = new WebSocket(`ws://${location.host}/live?token=${encodeURIComponent(TOKEN)}`);
  socket.onopen = () => socket.send("next");
  socket.onmessage = (message) => {
    if (link === "ended") return;
    const frame = JSON.parse(message.data);
    if (!frame.ended) socket.send("next");
    const wasLink = link;
    [heardAt, rig] = [performance.now(), frame.status ?? rig];
    link = frame.ended ? "ended" : traces || rig.law ? "live" : "starting";
    if (!traces && !rig.law) return showState();
    if (!traces) setUp();
    if (frame.status) showStatus();
    if (frame.status || link !== wasLink) showState();
    if (frame.curve) traces.showCurve(frame.curve);
    traces.add(frame.ticks);
    if (frame.ended) traces.pause(traces.end_s);
  };
  socket.onclose = () => link === "ended" || setTimeout(connect, 1000);
}

async function jog(direction) {
  if (jogSpeed || !byId("jog").reportValidity() || byId("move").disabled) return;
  const speed = (jogSpeed = direction * byId("jog").elements.speed.valueAsNumber);
  while (jogSpeed && jogSpeed === speed) {
    const pause = new Promise((resolve) => setTimeout(resolve, JOG_RENEWAL_MS));
    if (!(await ask("jog", { speed }))) return void (jogSpeed = 0);
    await pause;
  }
  if (!jogSpeed) await post("jog", { speed: 0 });
}

function stop() {
  jogSpeed = 0;
  if (link !== "ended") ask("stop");
}

function onSubmit(id, act) {
  byId(id).onsubmit = (event) => {
    event.preventDefault();
    act([...event.target.querySelectorAll("input")]);
  };
}

// Stop acts on the press, since a finger that slides off the button makes no click.
byId("stop").onpointerdown = stop;
byId("stop").onclick = (event) => event.detail || stop(); // From the keyboard.
addEventListener("keydown", (event) => event.key === "Escape" && stop());
byId("arm").onclick = () => ask("arm");
byId("reset").onclick = () => ask("reset");
byId("refusal").onclick = () => say("refusal", "");
for (const button of byId("learning").children) button.onclick = () => ask("learning", { mode: button.value });
onSubmit("set-point", (inputs) => ask("set-point", { values: inputs.map((input) => input.valueAsNumber) }));
onSubmit("jog", () => {});
onSubmit("gains", async (inputs) => {
  // The fields show rounded gains, so only those that were edited are sent.
  const edited = inputs.filter((input) => input.value !== input.defaultValue);
  const gains = Object.fromEntries(edited.map((input) => [input.name, input.valueAsNumber]));
  // A refused gain must not stay on show as if it held.
  if (edited.length && !(await ask("gains", gains))) byId("gains").reset();
});
for (const [id, direction] of [["jog-back", -1], ["jog-forward", 1]]) {
  byId(id).onpointerdown = (event) => event.button === 0 && jog(direction);
  byId(id).onkeydown = (event) => [" ", "Enter"].includes(event.key) && !event.repeat && jog(direction);
  byId(id).onpointerleave = byId(id).onblur = () => Math.sign(jogSpeed) === direction && (jogSpeed = 0);
  byId(id).oncontextmenu = () => false;
}
for (const type of ["pointerup", "pointercancel", "keyup", "blur", "pagehide", "visibilitychange"]) {
  addEventListener(type, () => (jogSpeed = 0));
}

setInterval(() => {
  if (link === "ended" || performance.now() - heardAt < STALE_MS) return;
  link = "no link";
  showState();
}, STALE_MS / 4);
connect();
