"""One tenant as a pure function of its log: records go in, complex events and dead letters come out."""

from cepaas.pipeline.outputs import ComplexEvent, DeadLetter, Output
from cepaas.pipeline.tenant import Pipeline, PipelineState

__all__ = ["ComplexEvent", "DeadLetter", "Output", "Pipeline", "PipelineState"]
