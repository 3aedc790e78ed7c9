import anyio

from checkerd.cluster.batches import Batches


def test_those_who_wait_share_the_next_round_and_outlive_a_failed_one():
    rounds, answers = [], {}

    async def work(task_ids):
        rounds.append(task_ids)
        await anyio.sleep(0)
        if len(rounds) == 1:
            raise OSError
        return {each: each.upper() for each in task_ids if each != "c"}

    async def ask(batches, number, task_id):
        try:
            answers[number] = await batches.ask(task_id)
        except OSError:
            answers[number] = "failed"

    async def scenario():
        batches = Batches(work)
        async with anyio.create_task_group() as group:
            for number, task_id in enumerate("abbc"):
                group.start_soon(ask, batches, number, task_id)

    anyio.run(scenario)
    assert (answers, rounds[1:]) == ({0: "failed", 1: "B", 2: "B", 3: None}, [["b", "c"]])
