"""Eclipse Paho, an independent client, made blocking."""

import json
import queue

import paho.mqtt.client as paho

from tests.support import PATIENCE_SECONDS


class Client:
    def __init__(self, port, user, password, client_id="", clean_session=True, tls=None):
        self._answers = queue.Queue()
        self._messages = queue.Queue()
        self.paho = paho.Client(paho.CallbackAPIVersion.VERSION2, client_id, clean_session, reconnect_on_failure=False)
        self.paho.username_pw_set(user, password)
        if tls:
            self.paho.tls_set_context(tls)
        self.paho.on_connect = lambda client, data, flags, reason, properties: self._answers.put(reason)
        self.paho.on_subscribe = lambda client, data, packet_id, reasons, properties: self._answers.put(reasons[0])
        self.paho.on_message = lambda client, data, message: self._messages.put(message)
        self.paho.connect("127.0.0.1", port)
        self.paho.loop_start()
        self._expect_success("CONNECT")

    def subscribe(self, topic, qos=1):
        self.paho.subscribe(topic, qos)
        self._expect_success("SUBSCRIBE")
        return self

    def publish(self, topic, *payloads, qos=1):
        """Send each payload (bytes, text, or a value to send as JSON), and wait until all are acknowledged."""
        encoded = [each if isinstance(each, bytes | str) else json.dumps(each) for each in payloads]
        for sent in [self.paho.publish(topic, payload, qos) for payload in encoded]:
            sent.wait_for_publish(PATIENCE_SECONDS)
            assert sent.is_published(), "no acknowledgement"

    def receive(self):
        """The next message, as Paho gives it."""
        return self._messages.get(timeout=PATIENCE_SECONDS)

    def events(self, count):
        """The next messages' JSON."""
        return [json.loads(self.receive().payload) for _ in range(count)]

    def close(self):
        self.paho.disconnect()
        self.paho.loop_stop()

    def _expect_success(self, packet):
        reason = self._answers.get(timeout=PATIENCE_SECONDS)
        if reason.is_failure:
            raise PermissionError(f"{packet} was refused: {reason}")
