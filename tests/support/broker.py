"""The tests' brokers: one node with TLS and SASL listeners, and a replicated pair."""

import signal
from contextlib import ExitStack

import trustme
from cryptography.hazmat.primitives import serialization
from kafka import KafkaAdminClient

from deploy.kafka.broker import Broker
from tests.support.environment import free_port

PASSWORD = "correct-horse-battery"
KEY_PASSWORD = "staple-of-the-key"

# The default delay of 3 s before a group's first rebalance stays: without it, a client that never joins is missed.
QUICK = """\
transaction.abort.timed.out.transaction.cleanup.interval.ms=500
log.cleaner.backoff.ms=500
log.cleaner.dedupe.buffer.size=16000000
"""
# The long session keeps the node in its own cluster while it is frozen, or starved of time.
SECURED = """\
broker.session.timeout.ms=600000
listeners={listeners}
advertised.listeners={listeners}
listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_SSL:SASL_SSL
ssl.keystore.type=PEM
ssl.keystore.location={folder}/broker.pem
ssl.truststore.type=PEM
ssl.truststore.location={folder}/ca.pem
listener.name.ssl.ssl.client.auth=required
sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512
listener.name.sasl_ssl.plain.sasl.jaas.config={modules}.plain.PlainLoginModule required user_ada="{password}";
listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config={modules}.scram.ScramLoginModule required;
listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config={modules}.scram.ScramLoginModule required;
"""
REPLICATED = """\
default.replication.factor=2
offsets.topic.replication.factor=2
transaction.state.log.replication.factor=2
broker.session.timeout.ms=6000
broker.heartbeat.interval.ms=500
leader.imbalance.check.interval.seconds=5
"""


def _private_key_pem(certificate, encryption):
    key = serialization.load_pem_private_key(certificate.private_key_pem.bytes(), None)
    return key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, encryption)


def _write_certificates(folder):
    """Write an authority with the broker's and a client's certificate, and a second authority that signed neither."""
    authority = trustme.CA()
    server = authority.issue_cert("127.0.0.1", "localhost")
    client = authority.issue_cert("worker.example")
    files = {
        "ca.pem": authority.cert_pem.bytes(),
        "other-ca.pem": trustme.CA().cert_pem.bytes(),
        "broker.pem": _private_key_pem(server, serialization.NoEncryption()) + server.cert_chain_pems[0].bytes(),
        "client.pem": client.cert_chain_pems[0].bytes(),
        "client.key": _private_key_pem(client, serialization.BestAvailableEncryption(KEY_PASSWORD.encode())),
    }
    for name, content in files.items():
        (folder / name).write_bytes(content)


class SecuredBroker(Broker):
    """One node with a plain listener, one that wants a client's certificate, and one for SASL."""

    def __init__(self, folder):
        _write_certificates(folder)
        ports = {name: free_port() for name in ("PLAINTEXT", "CONTROLLER", "SSL", "SASL_SSL")}
        self.addresses = {name: f"127.0.0.1:{port}" for name, port in ports.items()}
        listeners = ",".join(f"{name}://{address}" for name, address in self.addresses.items())
        modules = "org.apache.kafka.common.security"
        secured = SECURED.format(listeners=listeners, folder=folder, modules=modules, password=PASSWORD)
        super().__init__(folder, ports["PLAINTEXT"], ports["CONTROLLER"], QUICK + secured)


class Pair(ExitStack):
    """Two brokers. Each holds every partition and leads half, so none is leaderless while the second restarts."""

    def __init__(self, folder):
        super().__init__()
        controller_port = free_port()
        first = Broker(folder / "first", free_port(), controller_port, QUICK + REPLICATED)
        self._second = Broker(folder / "second", free_port(), controller_port, QUICK + REPLICATED, joins=True)
        self.address = first.address
        for broker in (first, self._second):
            broker.start()
            self.callback(broker.stop, signal.SIGKILL)

    def restart_one(self, how):
        self._second.stop(how)
        self._second.start()

    def is_balanced(self):
        """Return whether every partition is on both brokers, and led by its preferred one."""
        with KafkaAdminClient(bootstrap_servers=self.address) as admin:
            partitions = [partition for topic in admin.describe_topics() for partition in topic["partitions"]]
        return all(
            len(partition["isr_nodes"]) == 2 and partition["leader_id"] == partition["replica_nodes"][0]
            for partition in partitions
        )
