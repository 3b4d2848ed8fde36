"""The tests' brokers: one node with TLS, SASL and access rules, and a cluster of three."""

import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import trustme
from cryptography.hazmat.primitives import serialization
from kafka import KafkaAdminClient, TopicPartition
from kafka.errors import KafkaError

from deploy.kafka.broker import Broker, fetch
from tests.support.environment import free_port

PASSWORD = "correct-horse-battery"
KEY_PASSWORD = "staple-of-the-key"
PREFERRED_ELECTION = 0

QUICK = """\
transaction.abort.timed.out.transaction.cleanup.interval.ms=500
log.cleaner.backoff.ms=500
log.cleaner.dedupe.buffer.size=16000000
"""
# The long session keeps the node in its own cluster while it is frozen, or starved of time. Groups form at once here.
# The cluster keeps the default delay of 3 s, without which a client that never joins would be missed.
SECURED = """\
broker.session.timeout.ms=600000
group.initial.rebalance.delay.ms=0
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
allow.everyone.if.no.acl.found=true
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
LIGHT_JAVA = ("-Xmx400M", "-XX:TieredStopAtLevel=1")  # for a quick start, and little memory
REPLICATED = """\
node.id={number}
controller.quorum.bootstrap.servers=
controller.quorum.voters={voters}
controller.quorum.fetch.timeout.ms=4000
default.replication.factor=3
min.insync.replicas=2
offsets.topic.replication.factor=3
transaction.state.log.replication.factor=3
transaction.state.log.min.isr=2
broker.session.timeout.ms=6000
broker.heartbeat.interval.ms=1000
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

    java_options = LIGHT_JAVA

    def __init__(self, folder):
        _write_certificates(folder)
        ports = {name: free_port() for name in ("PLAINTEXT", "CONTROLLER", "SSL", "SASL_SSL")}
        self.addresses = {name: f"127.0.0.1:{port}" for name, port in ports.items()}
        listeners = ",".join(f"{name}://{address}" for name, address in self.addresses.items())
        modules = "org.apache.kafka.common.security"
        secured = SECURED.format(listeners=listeners, folder=folder, modules=modules, password=PASSWORD)
        super().__init__(folder, ports["PLAINTEXT"], ports["CONTROLLER"], QUICK + secured)


class _Node(Broker):
    """A broker that is also one of a cluster's controllers."""

    java_options = LIGHT_JAVA
    format_options = ()


class Cluster(ExitStack):
    """Three brokers that each hold every partition. Any one of them may be down."""

    def __init__(self, folder):
        super().__init__()
        controller_ports = {number: free_port() for number in (1, 2, 3)}
        voters = ",".join(f"{number}@127.0.0.1:{port}" for number, port in controller_ports.items())
        self.brokers = {
            number: _Node(
                folder / f"broker-{number}", free_port(), port, QUICK + REPLICATED.format(number=number, voters=voters)
            )
            for number, port in controller_ports.items()
        }
        self.address = ",".join(broker.address for broker in self.brokers.values())

    def __enter__(self):
        """Start the brokers together, since none is ready before they have chosen a controller."""
        fetch()
        with ExitStack() as started, ThreadPoolExecutor() as threads:
            for broker in self.brokers.values():
                started.callback(broker.stop, signal.SIGKILL)
            list(threads.map(Broker.start, self.brokers.values()))
            self.push(started.pop_all())
        return self

    def is_in_sync(self):
        """True if every partition is whole on every broker."""
        try:
            with self._admin() as admin:
                partitions = [partition for topic in admin.describe_topics() for partition in topic["partitions"]]
        except KafkaError:
            return False
        return all(len(partition["isr_nodes"]) == len(self.brokers) for partition in partitions)

    def move_leaders(self, rng):
        """Give each partition a leader by lot, as a tool that balances a cluster does. Coordinators move with them."""
        with self._admin() as admin:
            replicas = {
                TopicPartition(topic["name"], partition["partition_index"]): rng.sample(list(self.brokers), 3)
                for topic in admin.describe_topics()
                for partition in topic["partitions"]
            }
            admin.alter_partition_reassignments(replicas)
            admin.elect_leaders(PREFERRED_ELECTION, raise_errors=False)

    def _admin(self):
        return KafkaAdminClient(bootstrap_servers=self.address.split(","))
