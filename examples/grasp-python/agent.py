#!/usr/bin/env python3
"""The agents of grasp-serve and grasp-connect, in Python. Needs the package cbor2.

    agent.py serve
    agent.py connect WORDS...

Set TENDRIL_GRASP_SOCKET unless the node is the system's. docs/grasp-socket.md has the protocol.
"""
import os
import socket
import sys
import threading

import cbor2

NAME = "example.org:shout"


def send(stream, item):
    stream.write(cbor2.dumps(item))
    stream.flush()


def call(**request):
    """Send a request on a new connection. Return the connection and the first event."""
    state = os.environ.get("TENDRIL_STATE_DIR")
    default = os.path.abspath(state) + ".grasp.sock" if state else "/run/tendril/grasp.sock"
    with socket.socket(socket.AF_UNIX) as sock:
        sock.connect(os.environ.get("TENDRIL_GRASP_SOCKET") or default)
        stream = sock.makefile("rwb")  # keeps the socket open
    send(stream, request)
    event = cbor2.load(stream)
    if event["event"] == "error":
        sys.exit(event["message"])
    return stream, event


def shout(request_id):
    channel, _ = call(op="take", id=request_id)
    with channel:
        while channel.peek(1):
            send(channel, str(cbor2.load(channel)).upper())


def serve():
    service, _ = call(op="serve", name=NAME, channel=True)
    print("listening", flush=True)
    while service.peek(1):
        threading.Thread(target=shout, args=[cbor2.load(service)["id"]], daemon=True).start()
    sys.exit("the node has stopped")


def connect(words):
    channel, _ = call(op="connect", name=NAME)
    send(channel, " ".join(words))
    print(cbor2.load(channel))


if sys.argv[1:] == ["serve"]:
    serve()
elif sys.argv[1:2] == ["connect"]:
    connect(sys.argv[2:])
else:
    sys.exit(__doc__)
