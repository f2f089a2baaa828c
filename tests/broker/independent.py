"""Eclipse Paho in MQTT 3.1.1 or 5, driven step by step so that a test sees every answer, and every silence."""

import time

import paho.mqtt.client as paho
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from tests.support import PATIENCE_SECONDS

VERSIONS = {"3.1.1": paho.MQTTv311, "5": paho.MQTTv5}


def properties(packet, **values):
    made = Properties(packet)
    for name, value in values.items():
        setattr(made, name, value)
    return made


class Paho:
    """Other keyword arguments are the properties of an MQTT 5 CONNECT."""

    def __init__(self, port, login, version="5", client_id="", clean=True, will=None, manual_ack=False, **wishes):
        self.messages, self._answers = [], []
        self.hung_up = False
        self.paho = paho.Client(
            paho.CallbackAPIVersion.VERSION2,
            client_id,
            None if version == "5" else clean,
            protocol=VERSIONS[version],
            reconnect_on_failure=False,
            manual_ack=manual_ack,
        )
        self.paho.username_pw_set(*login)
        if will:
            self.paho.will_set(*will)
        self.paho.on_connect = lambda _, __, flags, reason, granted: self._answers.append((flags, reason, granted))
        self.paho.on_subscribe = lambda _, __, packet_id, reasons, ___: self._answers.append(reasons[0])
        self.paho.on_unsubscribe = lambda *_: self._answers.append(True)
        self.paho.on_publish = lambda _, __, packet_id, reason, ___: self._answers.append(reason)
        self.paho.on_message = lambda _, __, message: self.messages.append(message)
        self.paho.on_disconnect = lambda *_: setattr(self, "hung_up", True)
        only_5 = {"clean_start": clean, "properties": properties(PacketTypes.CONNECT, **wishes)}
        self.paho.connect("127.0.0.1", port, **(only_5 if version == "5" else {}))
        flags, self.connack, self.granted = self._answer()
        self.resumed = flags.session_present

    def publish(self, topic, payload, retain=False):
        """At QoS 1. The PUBACK's reason, or None if the broker hung up instead."""
        self.paho.publish(topic, payload, 1, retain)
        return self._answer()

    def subscribe(self, topic_filter, qos=1, **options):
        """The SUBACK's reason."""
        wanted = {"options": paho.SubscribeOptions(qos, **options)} if options else {"qos": qos}
        self.paho.subscribe(topic_filter, **wanted)
        return self._answer()

    def take(self):
        """All that the broker has for this client by now. It asks twice, since that may leave after one answer."""
        for _ in range(2):
            self.paho.unsubscribe("nothing")
            assert self._answer(), "the broker hung up"
        taken, self.messages = self.messages, []
        return taken

    def payloads(self, count):
        self._run_until(lambda: len(self.messages) >= count)
        return [message.payload for message in self.take()]

    def leave(self, **wishes):
        self.paho.disconnect(properties=properties(PacketTypes.DISCONNECT, **wishes) if wishes else None)
        self._run_until(lambda: False)

    def close(self):
        """Without a goodbye."""
        if self.paho.socket():
            self.paho.socket().close()

    def _answer(self):
        self._run_until(lambda: self._answers)
        return self._answers.pop(0) if self._answers else None

    def _run_until(self, condition):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (condition() or self.hung_up):
            assert time.monotonic() < deadline, "no answer"
            self.paho.loop(0.1)
