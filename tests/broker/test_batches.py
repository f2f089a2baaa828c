import asyncio
import contextlib

from cepaas_broker.batches import QUESTIONS_PER_TRIP, Batches


def ask_all(answer_all, questions, cancelled=()):
    async def main():
        with contextlib.closing(Batches("test", answer_all)) as batches:
            answers = [batches.ask(question) for question in questions]
            for place in cancelled:
                answers[place].cancel()
            return await asyncio.gather(*answers, return_exceptions=True)

    return asyncio.run(main())


def test_questions_share_trips_and_each_gets_its_own_answer():
    trips = []

    def negate(numbers):
        trips.append(numbers)
        return [-number for number in numbers]

    numbers = range(QUESTIONS_PER_TRIP + 2)
    assert ask_all(negate, numbers, cancelled=[0])[1:] == [-number for number in numbers[1:]]
    assert trips == [list(numbers[1:-2]), list(numbers[-2:])]


def test_one_error_spares_its_neighbours():
    error = ValueError()
    assert ask_all(lambda numbers: [number or error for number in numbers], [1, 0, 2]) == [1, error, 2]


def test_a_failed_trip_fails_only_those_who_were_on_it():
    error = OSError()

    def fail_first(numbers):
        if 0 in numbers:
            raise error
        return numbers

    assert ask_all(fail_first, range(QUESTIONS_PER_TRIP + 1)) == [*[error] * QUESTIONS_PER_TRIP, QUESTIONS_PER_TRIP]
