#!/usr/bin/env python3
"""An outside agent: it finds links whose MTU is not 1500, and offers to set it.

A node starts it for each task, and docs/agents.md says how. It needs only
Python's standard library, since MCP is one JSON-RPC message a line.
"""
import itertools
import json
import os
import socket

WANTED = 1500

connection = socket.socket(socket.AF_UNIX)
connection.connect(os.environ["TENDRIL_MCP"])
stream = connection.makefile("rw")
ids = itertools.count(1)


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), file=stream, flush=True)


def request(method, **params):
    send(id=next(ids), method=method, params=params)
    reply = next(m for m in map(json.loads, stream) if "method" not in m)
    if "error" in reply:
        raise SystemExit(reply["error"]["message"])
    return reply["result"]


def call(tool, /, **arguments):
    result = request("tools/call", name=tool, arguments=arguments)
    if result.get("isError"):
        raise SystemExit(result["content"][0]["text"])
    return result["structuredContent"]


request("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo={"name": "mtu", "version": "1"})
send(method="notifications/initialized")

steps = []
for node in call("nodes")["nodes"]:
    for link in call("read", node=node, op="interfaces", why="to see each MTU")["output"]["link"]:
        if link["name"] != "lo" and link["mtu"] != WANTED:
            call("note", action="inspect", target=node, observation=f"{link['name']} has MTU {link['mtu']}")
            steps.append({"node": node, "op": "set-link", "params": {"name": link["name"], "mtu": WANTED}})

if not steps:
    call("answer", summary=f"Every link has MTU {WANTED}.")
elif os.environ["TENDRIL_SKILL"] == "mtu-audit":
    call("answer", summary=f"Links whose MTU is not {WANTED}: {len(steps)}.")
elif call("task")["constraints"]:
    call("answer", failed=True, summary="I cannot honour constraints.")
else:
    call("propose", summary=f"Set the MTU of every link to {WANTED}.", risk="medium", steps=steps)
