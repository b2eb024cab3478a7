"""The built-in laws by name. Each is imported only when it is chosen."""

DEFAULT_LAW = "adaptive"

LAWS = {
    name: f"stiction.controller.laws.{target}"
    for name, target in {
        "adaptive": "adaptive:Adaptive",
        "pid": "pid:Pid",
        "pid-ff": "pid_ff:PidFeedForward",
        "adrc": "adrc:Adrc",
        "fuzzy": "fuzzy:Fuzzy",
        "inverse-rtnn": "inverse_neural:InverseRtnn",
        "inverse-fnhmm": "inverse_neural:InverseFnhmm",
        "direct-rtnn": "direct_neural:DirectRtnn",
        "direct-fnhmm": "direct_neural:DirectFnhmm",
        "inverse-safis": "inverse_safis:InverseSafis",
        "computed-torque": "computed_torque:ComputedTorque",
        "safis-torque": "safis_torque:SafisTorque",
    }.items()
}
