"""What the pieces of one connection to the group share."""

from dataclasses import dataclass

from confluent_kafka import Consumer

from partitioners._native.schedule.scheduler import Scheduler
from partitioners.cluster.offsets import Place
from partitioners.cluster.side import SideClient
from partitioners.consumer.identities import Identities
from partitioners.consumer.options import Options
from partitioners.consumer.partition import Partition
from partitioners.consumer.stopping import Stopping


@dataclass(frozen=True)
class Parts:
    options: Options
    client: Consumer
    side: SideClient
    scheduler: Scheduler
    #: Those that are assigned now.
    partitions: dict[Place, Partition]
    identities: Identities
    stopping: Stopping
