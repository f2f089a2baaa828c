"""One tenant as a pure function of its log: records go in, complex events and dead letters come out."""

from cepaas.pipeline.deployment import Deployment
from cepaas.pipeline.outputs import ComplexEvent, DeadLetter, Erased, Output, Stopped
from cepaas.pipeline.tenant import LimitPassed, Pipeline, PipelineState

__all__ = [
    "ComplexEvent",
    "DeadLetter",
    "Deployment",
    "Erased",
    "LimitPassed",
    "Output",
    "Pipeline",
    "PipelineState",
    "Stopped",
]
