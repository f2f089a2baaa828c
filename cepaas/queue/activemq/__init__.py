"""ActiveMQ Classic, over STOMP.

It is a queue and not a log: it has no offsets, and stops delivering while messages wait for their acknowledgement.
So producers send it one message for each commit, and the engine copies those into the embedded log, which it reads.
"""

from cepaas.queue.activemq.consumer import ActiveMQConsumer
from cepaas.queue.activemq.counts import records_waiting
from cepaas.queue.activemq.producer import ActiveMQProducer

__all__ = ["ActiveMQConsumer", "ActiveMQProducer", "records_waiting"]
