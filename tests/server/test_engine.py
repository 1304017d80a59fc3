import asyncio
import threading

from divsvc.features.loaded import FeatureCache
from divsvc.server import limits
from divsvc.server.warming import preload_new_lists
from divsvc.service.serving import live
from divsvc.service.serving.follower import Follower
from divsvc.service.serving.published import ListsPart
from tests.server.in_process import open_application
from tests.server.process import wait_until

BODY = {"item_ids": list("ABC"), "scores": [3, 2, 1], "k": 2, "method": "top"}


def test_cheap_requests_wait_for_no_slow_one(abcd, monkeypatch):
    """Every thread for slow requests is blocked, and their queue is full."""
    may_finish = threading.Event()
    diversify = live.diversify

    def diversify_slowly(snapshot, call, check_batch):
        if call.request.rules:
            assert may_finish.wait(60)
        return diversify(snapshot, call, check_batch)

    monkeypatch.setattr(live, "diversify", diversify_slowly)
    monkeypatch.setattr(limits, "WAITING_REQUESTS", 2)
    slow_body = BODY | {"rules": [{"exclude": ["A"]}]}
    abcd.rerank("abcd", "top", k=2, name="old")

    async def send_requests(application):
        assert (await application.send_request("/lists/old")).status == 200
        slow = [
            asyncio.create_task(application.send_request("/diversify", slow_body)) for _ in range(limits.THREADS + 2)
        ]
        await asyncio.sleep(0)
        try:
            assert (await application.send_request("/diversify", slow_body)).status == 503
            abcd.rerank("abcd", "top", k=3, name="new")
            async with asyncio.timeout(30):
                assert (await application.send_request("/lists/new")).json()["total"] == 3
                assert (await application.send_request("/diversify", BODY)).json()["item_ids"] == ["A", "B"]
                assert 'divsvc_list_version{name="new"} 1' in (await application.send_request("/metrics")).text
                assert (await application.send_request("/health")).status == 200
            assert not any(task.done() for task in slow)
        finally:
            may_finish.set()
        assert [response.json()["item_ids"] for response in await asyncio.gather(*slow)] == [["B", "C"]] * len(slow)

    with open_application(abcd) as application:
        asyncio.run(send_requests(application))


def test_a_new_name_is_loaded_before_any_request(abcd):
    follower = Follower(abcd.database, FeatureCache())
    follower.load([])
    stopping = threading.Event()
    thread = threading.Thread(target=preload_new_lists, args=(follower, stopping))
    thread.start()
    try:
        abcd.rerank("abcd", "top", k=3, name="new")
        wait_until(lambda: ListsPart("new") in follower.current().values)
        assert len(follower.current().get(ListsPart("new")).rows.item_ids) == 3
    finally:
        stopping.set()
        thread.join()
        follower.close()
