"""The fate under `dead_letter`: the record goes to that topic, and its key goes on."""

from concurrent.futures import ThreadPoolExecutor
from typing import cast

from partitioners._native.schedule.queues import Job
from partitioners.consumer.dead_letters import DeadLetters
from partitioners.consumer.errors import Revoked
from partitioners.consumer.fates import OnRefusal, Stop
from partitioners.consumer.options import log
from partitioners.consumer.partition import Partition
from partitioners.consumer.parts import Parts

_MOST_AT_ONCE = 16


class Burial(Stop):
    def __init__(self, parts: Parts, on_refusal: OnRefusal, letters: DeadLetters) -> None:
        super().__init__(parts)
        self._on_refusal, self._letters = on_refusal, letters
        self._threads = ThreadPoolExecutor(min(parts.options.workers, _MOST_AT_ONCE), "partitioners-bury")
        letters.check_topic()

    def set_aside(self, job: Job, cause: BaseException) -> None:
        self._threads.submit(self._bury, job, cause)

    def close(self) -> None:
        self._threads.shutdown(wait=False)

    def _bury(self, job: Job, cause: BaseException) -> None:
        options, partition, send = self._parts.options, cast(Partition, job.queue), self._letters.send
        try:
            if not (partition.is_open or options.commits_first):
                raise Revoked
            if options.store:  # within the mark's transaction, so only if the store is there
                options.store.handle(
                    options.group, partition, job.messages, None, lambda fresh, _: send(fresh, cause)
                )
            else:
                send(job.messages, cause)
        except BaseException as error:
            return self._on_refusal(job, error)
        for entry in job.entries:
            text = "%s offset %d is set aside in %s, after %d attempt(s)"
            log.warning(text, partition, entry.offset, options.dead_letter, entry.tries)
        self._parts.scheduler.finish(job, True)
