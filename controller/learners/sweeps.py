"""Compiled passes of each learner over whole arrays, for `models`.

Each writes the prediction that it made before it saw the row's target. A NaN target teaches nothing.
A row of `feedback` names a column of `inputs` and a lag: that column takes the prediction so much later.
"""

import math

from stiction.controller.learners.multimodel import multimodel_learn, multimodel_step
from stiction.controller.learners.rtnn import rtnn_learn, rtnn_step
from stiction.controller.learners.safis import safis_learn, safis_predict
from stiction.controller.learners.safis_published import published_learn, published_predict
from stiction.kernel import kernel
from stiction.records import Layout, Record, Rows, layout

# The scaled prediction times `scale`, plus `shift`, is that column's scaled value.
FEEDBACK: Layout = layout(column=int, lag=int, scale=float, shift=float)


@kernel
def sweep_rtnn(net: Record, inputs: Rows, targets: Rows, outputs: Rows, feedback: Rows) -> None:
    for row in range(len(inputs)):
        _load(net, inputs, outputs, feedback, row)
        outputs[row] = rtnn_step(net)
        if not math.isnan(targets[row]):
            rtnn_learn(net, targets[row] - outputs[row])


@kernel
def sweep_multimodel(
    model: Record, inputs: Rows, targets: Rows, outputs: Rows, feedback: Rows, schedule: int, scale: float
) -> None:
    for row in range(len(inputs)):
        _load(model, inputs, outputs, feedback, row)
        outputs[row] = multimodel_step(model, scale * model.input[schedule])
        if not math.isnan(targets[row]):
            multimodel_learn(model, targets[row])


@kernel
def sweep_safis(net: Record, inputs: Rows, targets: Rows, outputs: Rows, feedback: Rows) -> None:
    for row in range(len(inputs)):
        _load(net, inputs, outputs, feedback, row)
        target = targets[row]
        outputs[row] = safis_predict(net) if math.isnan(target) else target - safis_learn(net, target)


@kernel
def sweep_published(net: Record, inputs: Rows, targets: Rows, outputs: Rows, feedback: Rows) -> None:
    for row in range(len(inputs)):
        _load(net, inputs, outputs, feedback, row)
        target = targets[row]
        outputs[row] = published_predict(net) if math.isnan(target) else target - published_learn(net, target)


@kernel
def _load(net: Record, inputs: Rows, outputs: Rows, feedback: Rows, row: int) -> None:
    for column in range(len(net.input)):
        net.input[column] = inputs[row, column]
    for slot in range(len(feedback)):
        link = feedback[slot]
        if row >= link.lag:
            net.input[link.column] = outputs[row - link.lag] * link.scale + link.shift
