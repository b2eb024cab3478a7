"""The papers' equations in plain NumPy, which the kernels are tested and timed against."""

import numpy as np


def kalman(covariance, gradient, noise):
    """Eq. 23 and 25 of the SAFIS paper, without process noise: the gain and the new covariance."""
    gain = covariance @ gradient / (noise + gradient @ covariance @ gradient)
    return gain, (np.eye(len(gain)) - np.outer(gain, gradient)) @ covariance


class Rtnn:
    """Eq. 1-9, starting from the weights of the record `net`."""

    def __init__(self, net):
        self.J, self.B, self.C = (net[name].copy() for name in ("pole", "input_weight", "output_weight"))
        self.eta, self.alpha, self.noise = net["rate"], net["momentum"], net["noise"]
        self.X, self.dX_dJ, self.dX_dB = np.zeros_like(self.J), np.zeros_like(self.J), np.zeros_like(self.B)
        self.last = (0.0, 0.0, 0.0)
        self.P = np.diag(net["ekf"]["diagonal"]) if net["uses_ekf"] else None

    def step(self, U):
        self.U, self.X_before = U, self.X
        if self.P is not None:
            self.dX_dJ = self.J * self.dX_dJ + self.X
            self.dX_dB = self.J[:, None] * self.dX_dB + U
        self.X = self.J * self.X + self.B @ U
        self.Z = np.tanh(self.X)
        self.Y = np.tanh(self.C @ self.Z)
        return self.Y

    def learn(self, error, share=1.0):
        if share == 0.0:
            return
        if self.P is None:
            R = self.C * share * error * (1 - self.Z**2)
            now = (share * error * (1 - self.Y**2) * self.Z, R * self.X_before, np.outer(R, self.U))
            dC, dJ, dB = (self.eta * new + self.alpha * old for new, old in zip(now, self.last, strict=True))
            self.last = now
        else:
            R = self.C * (1 - self.Z**2)
            gradient = (1 - self.Y**2) * np.column_stack([self.Z, R * self.dX_dJ, R[:, None] * self.dX_dB])
            gain, self.P = kalman(self.P, gradient.ravel(), self.noise / share)
            change = error * gain.reshape(gradient.shape)
            dC, dJ, dB = change[:, 0], change[:, 1], change[:, 2:]
        self.C, self.J, self.B = self.C + dC, np.clip(self.J + dJ, -0.999, 0.999), self.B + dB

    def sample(self, U, target):
        output = self.step(U)
        self.learn(target - output)
        return output


class MultiModel:
    """Eq. 10-13. The last input, doubled, chooses among the rules."""

    def __init__(self, model):
        self.lower, self.upper = [Rtnn(net) for net in model["lower"]], Rtnn(model["upper"])

    def sample(self, U, target):
        shapes = (([-1, 0.5], [1, 0]), ([-0.5, 0, 0.5], [0, 1, 0]), ([-0.5, 1], [0, 1]))
        w = np.array([np.interp(2 * U[-1], *shape) for shape in shapes])
        w /= w.sum()
        local = np.array([net.step(U) for net in self.lower])
        for net, y, share in zip(self.lower, local, w, strict=True):
            net.learn(target - y, share)
        return self.upper.sample(np.array([w @ local]), target)


class _Rules:
    def __init__(self, inputs, capacity, settings):
        self.s, self.capacity, self.n = settings, capacity, 0
        self.mu, self.sigma = np.zeros((0, inputs)), np.zeros(0)

    def fire(self, x):
        strengths = np.exp(-np.sum((x - self.mu) ** 2, axis=1) / self.sigma**2)
        return strengths / strengths.sum()

    def threshold(self):
        return max(self.s.max_distance * self.s.decay**self.n, self.s.min_distance)

    def influence(self, size, sigma, among):
        return abs(size) * (1.8 * sigma) ** self.mu.shape[1] / np.sum((1.8 * among) ** self.mu.shape[1])

    def new_width(self, x, error):
        """Eq. 17: the width of the rule that `x` earns, or None."""
        distance = np.linalg.norm(x - self.mu, axis=1).min() if len(self.mu) else self.threshold()
        self.n += 1
        sigma = self.s.overlap * distance
        far = not len(self.mu) or distance > self.threshold()
        matters = self.influence(error, sigma, np.append(self.sigma, sigma)) > self.s.grow_above
        return sigma if far and matters and len(self.mu) < self.capacity else None


class PublishedSafis(_Rules):
    """Eq. 10-27. Process noise stops at the prior, as ours does."""

    def __init__(self, inputs, capacity, settings):
        super().__init__(inputs, capacity, settings)
        self.a, self.P = np.zeros(0), []

    def sample(self, x, target):
        s, share = self.s, self.fire(x)
        output = share @ self.a
        error = target - output
        if sigma := self.new_width(x, error):
            self.a, self.mu = np.append(self.a, error), np.vstack([self.mu, x])
            self.sigma = np.append(self.sigma, sigma)
            self.P.append(s.prior * np.eye(len(x) + 2))
        elif len(self.a):
            k = np.argmin(np.linalg.norm(x - self.mu, axis=1))
            offset, sigma = x - self.mu[k], self.sigma[k]
            pull = 2 * (self.a[k] - output) * share[k]
            gradient = np.concatenate(
                [[share[k]], pull * offset / sigma**2, [pull * offset @ offset / sigma**3]]
            )
            gain, P = kalman(self.P[k], gradient, s.noise)
            self.P[k] = P + np.diag(np.clip(s.prior - np.diag(P), 0, s.drift))
            self.a[k] += gain[0] * error
            self.mu[k] += gain[1:-1] * error
            self.sigma[k] += gain[-1] * error
            if self.influence(self.a[k], self.sigma[k], self.sigma) < s.prune_below:
                self.a, self.mu, self.sigma = (
                    np.delete(part, k, 0) for part in (self.a, self.mu, self.sigma)
                )
                del self.P[k]
        return output


class Safis(_Rules):
    """First-order consequents under one covariance, without process noise."""

    def __init__(self, inputs, capacity, settings):
        super().__init__(inputs, capacity, settings)
        self.w, self.P, self.worth = np.zeros((0, inputs + 1)), np.zeros((0, 0)), np.zeros(0)

    def local(self, x):
        regressors = np.column_stack([np.ones(len(self.mu)), x - self.mu])
        return self.fire(x), regressors, np.sum(regressors * self.w, axis=1)

    def sample(self, x, target):
        share, regressors, each = self.local(x)
        output, per_rule = share @ each, len(x) + 1
        if sigma := self.new_width(x, target - output):
            self.w = np.vstack([self.w, np.append(output, share @ self.w[:, 1:])])
            self.mu, self.sigma = np.vstack([self.mu, x]), np.append(self.sigma, sigma)
            self.worth = np.append(self.worth, abs(target - output))
            self.P = np.pad(self.P, (0, per_rule))
            self.P[-per_rule:, -per_rule:] = self.s.prior * np.eye(per_rule)
            share, regressors, each = self.local(x)
        gain, self.P = kalman(self.P, (share[:, None] * regressors).ravel(), self.s.noise)
        self.w += gain.reshape(self.w.shape) * (target - share @ each)
        if len(self.mu) > 1:
            k = np.argmin(np.linalg.norm(x - self.mu, axis=1))
            each, others = np.sum(regressors * self.w, axis=1), np.arange(len(self.mu)) != k
            without = share[others] @ each[others] / share[others].sum()
            self.worth[k] += (abs(share @ each - without) - self.worth[k]) / 100
            if self.influence(self.worth[k], self.sigma[k], self.sigma) < self.s.prune_below:
                parts = (self.w, self.mu, self.sigma, self.worth)
                self.w, self.mu, self.sigma, self.worth = (part[others] for part in parts)
                self.P = self.P[np.ix_(*[np.repeat(others, per_rule)] * 2)]
        return output
