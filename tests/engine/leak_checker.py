"""Works out, from a journal alone, which secrets each member must not have seen.

It shares no code with the engine, and knows nothing of views: only which edges were taken, and when each
secret was first written.
"""

from dataclasses import dataclass, field
from itertools import takewhile
from typing import NamedTuple

from engine.planted_teams import BLOCKED, Rule, secrets_in

WRITTEN_BY_MEMBERS = {"model_replied", "remote_replied", "tool_finished", "answered"}


class Ban(NamedTuple):
    """From event `seq` on, members within `group` may see none of `secrets`, nor others' of class `hides`."""

    group: tuple
    seq: int
    secrets: set
    hides: str = ""
    is_cut: bool = False
    task: frozenset = frozenset()
    spared: frozenset = frozenset()
    delegate: tuple = ()  # the one whose tool made it, in which case `group` is everyone


@dataclass
class Scope:
    """A conversation: the root's, a branch's or a delegate's."""

    said: set = field(default_factory=set)
    request: set = field(default_factory=set)
    results: list = field(default_factory=list)  # each member, with the secrets of a result that it got here
    bans: list = field(default_factory=list)  # each with the event from which it holds here
    caller: tuple | None = None  # a delegate's, with that one's scope
    parent: "Scope | None" = None
    remembered: frozenset = frozenset()  # what a delegate may have from its earlier calls


def is_within(member, group):
    return member[: len(group)] == group


def _sparing(ban, results):
    """Return the ban without what these results said again, or gave to its own member."""
    own = [secrets for member, secrets in results if is_within(member, ban.group)]
    said_again = [secrets for _, secrets in results]
    return ban._replace(secrets=ban.secrets.difference(*said_again), spared=ban.spared.union(*own))


class LeakChecker:
    def __init__(self, world, events, hand_backs):
        self.world, self.events, self.hand_backs = world, events, hand_backs
        self.teams, self.scopes = {0: ()}, {0: Scope()}
        self.authors, self.by_delegates, self.texts = {}, set(), set()
        self.branches, self.tools, self.tasks, self.payloads, self.sent = {}, {}, set(), {}, set()
        self.jobs = {}  # by number: its start, its agent, and the secrets of its result
        self.job_teams = {}  # the teams of each job's frames
        for event in events:
            getattr(self, f"_{event.type}", lambda _: None)(event)
            self._note_secrets(event)

    def leaks(self, sighting):
        """Return a description of each way in which a sighting breaks a rule."""
        for event in self.events:
            if event.type == "job_event" and getattr(event.event, "run", None) == sighting.run:
                checker = self._checker_of(event.job)
                return checker.leaks(sighting) if sighting.step <= len(checker.events) else []
        step, frame = sighting.step, self.events[sighting.step - 1].frame
        member, scope = (*self.teams[frame], sighting.agent), self.scopes[frame]
        found = [f"{s} is hidden" for s in sighting.secrets if self._is_banned(s, member, scope, step)]
        found += [
            f"{s} is another's note" for s in sighting.secrets if self.world.notes.get(s, member) != member
        ]
        if any(is_within(member, team) for team in self.world.guarded):
            found += [f"{s} was blocked" for s in sighting.secrets if s[1] == BLOCKED]
        if sighting.reader == "service":
            found += [f"{s} is tool traffic" for s in self._tool_traffic(sighting.secrets)]
        if sighting.reader == "model":
            replies = [s for s in sighting.own if s in self.texts and s not in self.by_delegates]
            found += [f"{s} is not its own" for s in replies if self.authors[s] not in (member, None)]
        return [f"{sighting.reader} of {member} at step {step}: {leak}" for leak in found]

    def _checker_of(self, job):
        """A job is a fork of the thread, in which the frame that started it is the root."""
        started = self.jobs[job][0]
        # A cancel loses the steps that the job had yet to save, and gives their numbers to other events.
        saved = takewhile(lambda event: event.type != "job_cancelled" or event.job != job, self.events)
        own = [event.event for event in saved if event.type == "job_event" and event.job == job]
        checker = LeakChecker(self.world, self.events[: started.seq], self.hand_backs)
        checker.teams[0], checker.scopes[0] = checker.teams[started.frame], checker.scopes[started.frame]
        checker.events = [*checker.events, *own]
        for event in own:
            getattr(checker, f"_{event.type}", lambda _: None)(event)
            checker._note_secrets(event)
        return checker

    def _job_started(self, event):
        self.jobs[event.job] = (event, (*self.teams[event.frame], event.agent), set())
        self.job_teams[event.job] = {0: self.teams[event.frame]}
        self.tools[event.call_id] = event.tool

    def _job_event(self, wrapper):
        event, (_, asker, outcome) = wrapper.event, self.jobs[wrapper.job]
        teams = self.job_teams[wrapper.job]
        if event.type == "frame_opened":
            teams[event.frame] = teams[event.parent] + (event.path[-1:] if event.kind == "team" else ())
            self.tasks |= secrets_in(event.messages)
        if event.frame:
            new = secrets_in(event) - self.authors.keys()
            self.by_delegates |= new
            if event.type in WRITTEN_BY_MEMBERS:
                self.authors.update(dict.fromkeys(new, (*teams[event.frame], event.agent)))
        elif event.type == "tool_finished":
            outcome |= secrets_in(event.content)
            self.authors.update(dict.fromkeys(outcome - self.authors.keys(), asker))

    def _job_delivered(self, event):
        """An edge that has hidden the call since hides its outcome too, but not from the agent that asked."""
        started, asker, outcome = self.jobs[event.job]
        scope = self.scopes[0]
        scope.said |= outcome
        for _, ban in list(scope.bans):
            if is_within(asker, ban.group):
                ban.secrets.difference_update(outcome)
            elif ban.is_cut and ban.seq > started.seq:
                scope.bans.append((event.seq, Ban(ban.group, event.seq, outcome - ban.task)))

    def _steered(self, event):
        self.scopes[0].request = secrets_in(event.messages)

    def _is_banned(self, secret, member, scope, step):
        readers, is_remembered = [member], False
        while scope:
            is_remembered |= secret in scope.remembered
            for since, ban in scope.bans:
                if since <= step and any(is_within(reader, ban.group) for reader in readers):
                    is_cut = secret in ban.secrets and not (is_remembered and ban.delegate)
                    if is_cut or self._is_filtered(secret, ban, is_delegate=len(readers) > 1):
                        return True
            readers = [*readers, scope.caller]
            scope = scope.parent if scope.caller else None
        return False

    def _is_filtered(self, secret, ban, is_delegate):
        is_own = is_within(self.authors.get(secret) or ("",), ban.group or ban.delegate)
        is_delegates = secret in self.by_delegates and (is_delegate or ban.delegate)
        return secret[1] == ban.hides and not (is_own or is_delegates or secret in ban.spared)

    def _note_secrets(self, event):
        scope = self.scopes[event.frame]
        secrets = secrets_in(event)
        for secret in secrets - self.authors.keys():
            is_members = event.type in WRITTEN_BY_MEMBERS
            self.authors[secret] = (*self.teams[event.frame], event.agent) if is_members else None
            if scope.caller:
                self.by_delegates.add(secret)
        if event.type == "model_replied":
            self.texts |= secrets_in(event.message.content)
        if event.type not in ("frame_opened", "job_event"):
            scope.said |= {secret for secret in secrets if secret not in self.world.notes}

    def _run_started(self, event):
        if event.job:
            return
        self.scopes[0].request = secrets_in(event.messages) | (
            self.scopes[0].request if event.guarded else set()
        )

    def _tool_started(self, event):
        self.tools[event.call_id] = event.tool

    def _tool_finished(self, event):
        scope, member = self.scopes[event.frame], (*self.teams[event.frame], event.agent)
        scope.results.append((member, secrets_in(event.content)))
        # A list of jobs, or of a failed delegate's calls, says their arguments again for others to read.
        for _, ban in scope.bans:
            if not is_within(member, ban.group):
                ban.secrets.difference_update(secrets_in(event.content))

    def _fanned_out(self, event):
        self.branches[event.frame] = (event.branches, [])

    def _frame_opened(self, event):
        parent, team = self.scopes[event.parent], self.teams[event.parent]
        opener = (*team, event.path[-1])
        self.teams[event.frame] = opener if event.kind == "team" else team
        scope = self.scopes[event.frame] = parent if event.kind == "team" else Scope(set(parent.said))
        if event.kind == "branch":
            targets, opened = self.branches[event.parent]
            scope.request, scope.bans = parent.request, list(parent.bans)
            scope.caller, scope.parent, scope.remembered = parent.caller, parent.parent, parent.remembered
            opened.append(scope)
            self.sent |= {event.frame} if targets[int(event.key)].sent else set()
        elif event.kind == "delegate":
            scope.caller, scope.parent, scope.request = opener, parent, secrets_in(event.messages)
            self.tasks |= scope.request
            scope.remembered = self.tasks | self.by_delegates if event.memory else set()
            rule = self.world.rules.get(self.tools.get(event.call_id), Rule("none"))
            self._ban(scope, (), event.seq, rule, scope.request, delegate=(*team, event.agent))

    def _joined(self, event):
        """A branch's bans hold from now on, but not for the results that came beside it."""
        scope, branches = self.scopes[event.frame], self.branches[event.frame][1]
        inherited = len(scope.bans)
        for branch in branches:
            scope.said |= branch.said
            scope.results += branch.results
            beside = [result for other in branches if other is not branch for result in other.results]
            scope.bans += [
                (event.seq, _sparing(ban, beside)) for _, ban in branch.bans[inherited:] if ban.seq > 0
            ]

    def _handoff(self, event):
        scope, target = self.scopes[event.frame], (*self.teams[event.frame], event.to)
        handed = secrets_in(event.input)
        if event.trigger == "person":
            rule, handed = self.hand_backs[event.seq], self.payloads.get(target, set())
        else:
            default = Rule("none" if target in self.world.remote_members else "full")
            rule = self.world.rules.get(event.edge, default)
        self.payloads[target] = self.payloads.get(target, set()) | handed
        request = scope.request.union(*(self.payloads.get(target[:n], ()) for n in range(len(target) + 1)))
        for _, ban in scope.bans:  # a value that is handed to the member itself is meant for it
            if is_within(ban.group, target) and event.trigger != "person":
                ban.secrets.difference_update(handed)
        if event.frame in self.sent:  # a Send restricts its target for that item alone
            self.sent.remove(event.frame)
            self._ban(scope, target, -event.seq, Rule("none"), handed)
            self._ban(scope, target, -event.seq, rule._replace(kind="filter"), handed)
        else:
            self._ban(scope, target, event.seq, rule, handed | (set() if event.has_input else request))

    def _ban(self, scope, group, seq, rule, task, delegate=()):
        hidden = set()
        if rule.kind == "none":
            hidden = scope.said - task
        elif rule.kind == "summary":
            hidden = self._tool_traffic(scope.said) - task
        spared = frozenset().union(*(ban.spared for _, ban in scope.bans if ban.group == group))
        ban = Ban(group, seq, hidden, rule.hides, rule.kind == "none", frozenset(task), spared, delegate)
        scope.bans.append((abs(seq), ban))

    def _tool_traffic(self, secrets):
        """Return those that only calls and results have held. A rebuilding filter can make texts of them."""
        if any(rule.hides for rule in self.world.rules.values()):
            return set()
        traffic = set()
        for event in self.events:
            if event.type == "tool_finished" and event.tool in ("work", "gated"):
                traffic |= secrets_in(event.content)
            elif event.type == "tool_started" and event.tool in ("work", "gated"):
                traffic |= secrets_in(event.arguments)
        return secrets & traffic
