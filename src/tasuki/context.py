"""What a tool, a hook or a graph node can see and do."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Generic, NoReturn, overload

from typing_extensions import TypeVar

from tasuki.approvals import Resumed
from tasuki.messages import Message
from tasuki.nodes import Node, TypedNode

Deps = TypeVar("Deps", default=Any, covariant=True)
State = TypeVar("State", default=Any)
Input = TypeVar("Input", default=Any, covariant=True)
T = TypeVar("T")


class Context(ABC, Generic[Deps, State, Input]):
    """The run, as your code sees it. A tool gets one by declaring a parameter of this type.

    Its type parameters, all optional, are those of `deps`, `state` and `input`.

    Attributes:
        deps: What was passed as `deps=`. It is never stored.
        agent: The name of the agent or node at work.
        thread: The thread's id, if the run has one.
        call_id: Unique, and the same after a resume, so it serves as an idempotency key.
        resumed: If this call stopped part-way to ask a person, as an MCP tool can, their decision.
    """

    deps: Deps
    agent: str
    thread: str | None
    call_id: str
    resumed: Resumed | None = None

    if not TYPE_CHECKING:

        def __getitem__(self, key: object) -> NoReturn:
            raise TypeError(f"This is the Context, not the state. Use ctx.state[{key!r}].")

    @property
    @abstractmethod
    def state(self) -> State:
        """The thread's shared state. What a tool, hook or node changes in it is recorded with that step."""

    @state.setter
    @abstractmethod
    def state(self, value: State) -> None: ...

    @property
    @abstractmethod
    def input(self) -> Input:
        """The handoff's payload, or the last step's typed output, or at first the run's input."""

    @property
    @abstractmethod
    def input_from(self) -> str | None:
        """The agent or node whose output `input` is, if it is one's."""

    @property
    @abstractmethod
    def messages(self) -> list[Message]:
        """The conversation, as far as this agent may see it."""

    @abstractmethod
    def send_file(self, name: str, data: bytes | str, media_type: str | None = None) -> None:
        """Give the user a file, once this function has returned. It is stored with the thread.

        No model is shown it. Text is saved as UTF-8, and by default the name gives the media type.
        """

    @abstractmethod
    def emit(self, data: Any) -> None:
        """Send `data` to the run's listeners as a `custom` event, such as progress. It must fit JSON."""

    @overload
    async def run(self, agent: TypedNode[T], input: Any) -> T: ...
    @overload
    async def run(self, agent: str, input: Any) -> Any: ...
    @abstractmethod
    async def run(self, agent: Node | str, input: Any) -> Any:
        """Have `agent` answer `input` as a delegate, and return its output.

        If the child pauses, your function must start again to go on, and each child that had finished gives
        its recorded answer. A person is asked first, unless the function is idempotent or has no effects of
        its own. So put effects in `ctx.call`, and anything that varies, such as the time: a child is known
        again by its input.

        Raises:
            ToolError: The child failed.
        """

    @abstractmethod
    async def call(self, tool: Callable[..., Any], /, **arguments: Any) -> Any:
        """Run a tool as a recorded step of its own, and return its result as plain JSON.

        Approvals and guardrails apply, and a call that has finished never runs again.

        Raises:
            ToolError: The call failed or was rejected.
        """
