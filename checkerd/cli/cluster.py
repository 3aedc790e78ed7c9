"""Carries out `checker cluster join`."""

import anyio

from checkerd.api.options import Request
from checkerd.cli.terminal import print_json
from checkerd.cluster.join import join
from checkerd.config.settings import load_settings


def join_cluster(request: Request) -> None:
    done = anyio.run(join, load_settings(request.config))
    if request.as_json:
        print_json(done)
    else:
        print(f"{done['node']} has joined, with {done['tasks']} tasks and {done['schedules']} schedules")
        print(f"its old database is kept as {done['kept_as']}; now start checkerd")
