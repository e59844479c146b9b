"""Decoupled models and gRPC streams."""

from harness import repeat


def test_each_element_gets_a_response(serve):
    server = serve(repeat.model())
    replies = server.stub.ModelStreamInfer(iter([repeat.message([4, 5, 6], [0, 2, 0], 1)]))
    assert [repeat.value(reply) for reply in replies] == [4, 5, 6]
