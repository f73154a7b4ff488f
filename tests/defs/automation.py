"""Plays the daemon's part in this process: evaluates the real sensors, and runs the real jobs that they ask for."""

import dagster as dg

from knowledge_pipeline.definitions import build_definitions

QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


class Automation:
    def __init__(self, project):
        self.definitions, self.instance = build_definitions(project.config), dg.DagsterInstance.ephemeral()
        self._cursors, self.said, self.results = {}, "", []

    def tick(self, name="change_sensor"):
        repository = self.definitions.get_repository_def()
        with dg.build_sensor_context(self.instance, self._cursors.get(name), repository_def=repository) as context:
            data = repository.get_sensor_def(name).evaluate_tick(context)
        self._cursors[name], self.said = data.cursor, data.skip_message or ""
        return data

    def asked(self):
        return [(request.job_name, request.partition_key) for request in self.tick().run_requests]

    def execute(self, request):
        job = self.definitions.resolve_job_def(request.job_name or "ingest")
        options = {"partition_key": request.partition_key, "tags": request.tags, "raise_on_error": False}
        self.results.append(job.execute_in_process(QUIET, self.instance, **options))

    def settle(self):
        """Runs jobs until none is asked for, and returns them. The publish sensor is not evaluated."""
        done = []
        while requests := self.tick().run_requests:
            for request in requests:
                self.execute(request)
                done.append((request.job_name, request.partition_key))
            assert len(done) < 10, done
        return done
