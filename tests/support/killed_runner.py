"""Runs a simulation, and dies by SIGKILL at a given moment. Its argument is a JSON object."""

import json
import os
import signal
import sys
from pathlib import Path

from sealbook.client import simulation as sim
from sealbook.client.simulation.checkpoints import Checkpoints
from support.simulations import refund, refunds


def counted(calls, output=None):
    def target(inputs, context):
        with Path(calls).open("a") as file:
            file.write(context.execution_id + "\n")
        return output or refund(inputs, context)

    return target


def die(*_, **__):
    os.kill(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    options = json.loads(sys.argv[1])
    moment, slug, calls = options.pop("moment"), options.pop("slug"), options.pop("calls")
    when, _, stage = moment.partition(" ")
    write = Checkpoints.write

    def write_and_die(checkpoints, name, content):
        is_due = content.get("stage", name) == stage
        if is_due and when == "before":
            die()
        write(checkpoints, name, content)
        if is_due:
            die()

    Checkpoints.write = write_and_die
    if when == "calling":
        setattr(sim.EvaluationClient, stage, die)
    output = {"no JSON"} if stage == "serialization_failed" else None
    sim.run_simulation(refunds(slug), counted(calls, output), **options)
