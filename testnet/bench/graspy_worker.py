"""graspy's side of the suite "grasp": the same jobs as graspWorker in grasp_worker_linux.go.

Usage: graspy_worker.py PATH/graspy_peer.py [serve-large]
Reads one job a line and answers each with a figure, or else serves with large reads.
"""
import json
import os
import sys
import time
import types

sys.dont_write_bytecode = True
sys.path.insert(0, os.path.dirname(sys.argv[1]))
import graspy_peer as peer

peer.start_graspy()
grasp, asa = peer.grasp, peer.asa

# graspy joins its reads in quadratic time, so with its usual 2,048 bytes each an 8 MB item
# takes many seconds. Large reads slow small items down.
LARGE_READS = 1 << 20
if sys.argv[2:] == ["serve-large"]:
    grasp._unicast_size = LARGE_READS
    peer.serve(types.SimpleNamespace(value="hello"))

# A loop count of 4 is the least that crosses three relays, and gives the shortest discovery.
options = types.SimpleNamespace(to=None, tries=8, timeout=20000)
sync = peer.register(peer.SYNC, loop=4)
neg = peer.register(peer.NEG, neg=True, value=50, loop=4)
echo = peer.register(peer.ECHO, neg=True, loop=4)
news = peer.register("example.org:news", value=0, loop=4)
located, arrivals = {}, []


def locate(obj):
    if obj.name not in located:
        located[obj.name] = peer.find(obj, options)[0][0]
    return located[obj.name]


def burst(job, operation):
    """The best rate of several short bursts: graspy slows as its list of past sessions grows."""
    best, end = 0, time.perf_counter() + job["seconds"]
    while time.perf_counter() < end:
        best = max(best, timed(operation, end))
    return best


def timed(operation, end):
    with grasp._sess_lock:
        grasp._session_id_cache[:] = [s for s in grasp._session_id_cache if s.id_active]
    count, start = 0, time.perf_counter()
    while count < peer.BURST and (count == 0 or has_time(end, start)):
        operation()
        count += 1
    return count / (time.perf_counter() - start)


def has_time(end, start):
    """A burst is not cut so short that one lucky operation would set its rate."""
    return time.perf_counter() < max(end, start + 0.5)


def run(job):
    do = job["do"]
    if do == "first":
        start = time.perf_counter()
        locate(sync)
        return 1000 * (time.perf_counter() - start)
    if do == "flood":
        tagged, start = grasp.tagged_objective(news, None), time.perf_counter()
        for n in range(int(job["rate"] * job["seconds"])):
            time.sleep(max(0, start + n / job["rate"] - time.perf_counter()))
            peer.check(grasp.flood(asa, 60000, tagged))
        return time.perf_counter() - start
    if do == "watch":
        entry = grasp.tagged_objective  # graspy makes one for each flood that it caches
        grasp.tagged_objective = lambda obj, source: arrivals.append(None) or entry(obj, source)
        return 0
    if do == "count":
        return len(arrivals)
    obj = {"sync": sync, "sync-among-others": sync, "negotiate": neg}.get(do, echo)
    at = locate(obj)
    if do == "sync-among-others":  # graspy drops some requests when many come at once
        count, end = 0, time.perf_counter() + job["seconds"]
        while time.perf_counter() < end:
            code, _ = grasp.synchronize(asa, sync, at, 1000)
            count += not code and time.perf_counter() < end
        return count / job["seconds"]
    if do == "sync":
        return burst(job, lambda: peer.fetch(sync, at, options))
    if do == "negotiate":
        return burst(job, lambda: peer.check(grasp.req_negotiate(asa, neg, at, options.timeout)[0]))
    if do == "setup":
        return burst(job, lambda: peer.hang_up(peer.open_channel(echo, at, options)))
    if job["size"] > LARGE_READS:
        grasp._unicast_size = LARGE_READS
    channel, payload = peer.open_channel(echo, at, options), bytes(job["size"])

    def exchange():
        if peer.exchange(channel, payload, options) != payload:
            raise peer.Failure("the echo differs")

    figure = burst(job, exchange)
    peer.hang_up(channel)
    return figure


peer.emit("ready")
for line in sys.stdin:
    peer.emit("result", figure=run(json.loads(line)))
