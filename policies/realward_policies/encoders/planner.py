"""A multi-modal planner in the manner of Pluto (Cheng et al., 2024), small enough for a CPU.

Each reference line asks a query of the agents, the lanes, the signals and the other lines. Each of
its longitudinal modes then corrects a trajectory of constant acceleration along that line.
"""

import math
from dataclasses import dataclass
from typing import Self

import torch
from pydantic import model_validator
from torch import Tensor, nn
from typing_extensions import override

from realward_hardware.robots.car import ROUTE_POINTS, ROUTE_SPACING
from realward_policies.encoders import ModelSettings
from realward_policies.features import VECTOR
from realward_policies.features.driving import braking_needed
from realward_policies.features.scene import along_route, unpacked
from realward_policies.features.traffic import on_route, ramp
from realward_policies.layers import ACTIVATIONS, add_constants, mlp
from realward_sim.interfaces import Tensors
from realward_sim.interfaces.candidates import LINES, MODES, NOT_OFFERED, POINT_SECONDS, POINTS

ANCHORS = (-6.0, -4.0, -2.5, -1.5, -0.8, -0.3, 0.0, 0.4, 0.9, 1.4, 2.0, 2.7)  # m/s²
HEADS = 4
CHECKED = (2, 4, 7)  # the points at which a candidate is compared with the others' forecasts
HALF_LENGTH, HALF_WIDTH = 2.3, 1.0  # m, of a typical vehicle
OUTLOOK = 2 * len(CHECKED) + 10  # measures of each candidate, for the scoring head


class PlannerSettings(ModelSettings):
    """`model=planner`. `hidden` repeats the one width for each round of attention."""

    @model_validator(mode="after")
    def _one_width(self) -> Self:
        if len(set(self.hidden)) > 1 or self.hidden[0] % HEADS or self.recurrent_size:
            raise ValueError(f"a planner has one width, a multiple of {HEADS}, and no recurrence")
        return self


@dataclass(frozen=True)
class Proposal:
    """A planner's candidate trajectories, and what the scoring head reads of them."""

    candidates: Tensor  # (batch, lines * modes, points, 2)
    lines: Tensor  # (batch, lines): metres left of the route
    offered: Tensor  # (batch, lines * modes): 1, or 0 on a line that does not exist
    embeddings: Tensor  # (batch, lines * modes, n)
    anchors: Tensor  # (batch, modes, points): metres along the route, before any correction


class Attention(nn.Module):
    """One round of attention from each reference line to the scene's tokens."""

    def __init__(self, width: int, activation: type[nn.Module]) -> None:
        super().__init__()
        self.query = nn.Linear(width, HEADS * width)
        self.mix = nn.Sequential(
            nn.Linear((HEADS + 1) * width, width), activation(), nn.Linear(width, width)
        )
        self.norm = nn.LayerNorm(width)

    def forward(self, lines: Tensor, tokens: Tensor, present: Tensor) -> Tensor:
        """Update (rows, width) queries from (rows, n, width) tokens, which are not projected."""
        width = lines.shape[1]
        queries = self.query(lines).reshape(-1, HEADS, width) / math.sqrt(width)
        logits = (queries @ tokens.transpose(1, 2)).clamp(-15.0, 15.0) + 40 * (present[:, None] - 1)
        found = (logits.softmax(dim=2) @ tokens).flatten(1)
        return self.norm(lines + self.mix(torch.cat([lines, found], dim=1)))


class Planner(nn.Module):
    """Proposes trajectories and scores them. It is a whole network, with its own two heads."""

    anchors: Tensor
    summing: Tensor
    checked: Tensor
    along: Tensor

    def __init__(self, settings: PlannerSettings) -> None:
        super().__init__()
        self.hidden_size, width, kind = 0, settings.hidden[0], settings.activation
        self.line = mlp(41, [width, width], kind, exact=True)
        self.agent = mlp(12, [width // 2], kind, width, exact=True)
        self.lane, self.signal = nn.Linear(5, width), nn.Linear(7, width)
        self.rounds = nn.ModuleList(Attention(width, ACTIVATIONS[kind]) for _ in settings.hidden)
        self.to_modes, self.activation = nn.Linear(width, MODES * width), ACTIVATIONS[kind]()
        self.trajectory_head = nn.Linear(width, 2 * POINTS)
        self.scoring_head = mlp(width + OUTLOOK, [width], kind, 1, exact=True)
        with torch.no_grad():  # start at the anchors
            self.trajectory_head.weight *= 0.1
        middles = POINT_SECONDS * (torch.arange(POINTS) + 0.5)
        constants = {
            "anchors": torch.tensor(ANCHORS)[:, None] * middles,
            "summing": POINT_SECONDS * torch.ones(POINTS, POINTS).triu(),
            "checked": torch.tensor(CHECKED),
            "along": ROUTE_SPACING * torch.arange(ROUTE_POINTS),
        }
        add_constants(self, constants)

    @override
    def forward(self, features: Tensors, hidden: Tensor) -> tuple[Tensor, Tensor]:
        proposal = self.candidates(features)
        return self.action(proposal, self.scores(proposal.embeddings, proposal.offered)), hidden

    @staticmethod
    def action(proposal: Proposal, scores: Tensor) -> Tensor:
        """The policy's action: all candidates, the lines' offsets and the scores, in a row."""
        return torch.cat([proposal.candidates.flatten(1), proposal.lines, scores], dim=1)

    def scores(self, embeddings: Tensor, offered: Tensor) -> Tensor:
        """Each candidate's logit, or NOT_OFFERED on a line that does not exist."""
        logits = self.scoring_head(embeddings)[..., 0].clamp(0.4 * NOT_OFFERED, -0.4 * NOT_OFFERED)
        return offered * logits + (1 - offered) * NOT_OFFERED

    def candidates(self, features: Tensors) -> Proposal:
        """Propose trajectories in the vehicle's frame, in m, for a packed scene."""
        scene = unpacked(features[VECTOR])
        route, speed = scene["route"], scene["speed"]
        cos, sin = route[..., 2].cos(), route[..., 2].sin()
        turn = (route[:, 1:, 2] - route[:, :-1, 2]).sin() / ROUTE_SPACING
        curvature = torch.cat([turn, torch.zeros_like(speed)], dim=1)
        offset = route[:, :1, 0] * sin[:, :1] - route[:, :1, 1] * cos[:, :1]
        lines, exists = self._lines(scene)
        agents = self._agents(scene)
        queries = self._attend(scene, lines, exists, agents, curvature, offset)

        codes = self.activation(self.to_modes(queries)).reshape(-1, LINES, MODES, queries.shape[1])
        faster, aside = self.trajectory_head(codes).chunk(2, dim=3)
        anchor_speeds = (speed[..., None] + self.anchors).relu()
        speeds = (anchor_speeds[:, None] + 2 * faster).relu()
        s, to_go = speeds @ self.summing, (offset - lines)[..., None, None]
        blend = 5 + 1.2 * speed[..., None, None] + 1.5 * to_go.abs()
        d = lines[..., None, None] + to_go / (1 + (s / blend).square()).square()
        d = d + aside * (s / 5).clamp(max=1.0)
        table = torch.stack([route[..., 0], route[..., 1], cos, sin, curvature.abs()], dim=2)
        read, beyond = along_route(table, s.flatten(1))
        x, y, cos, sin, bend = read.unbind(dim=2)
        left = d.flatten(1)
        places = torch.stack([x + beyond * cos - left * sin, y + beyond * sin + left * cos], dim=2)

        moves = (
            value.detach().reshape(-1, LINES * MODES, POINTS) for value in (s, d, speeds, bend)
        )
        return Proposal(
            places.reshape(-1, LINES * MODES, POINTS, 2),
            lines,
            exists[..., None].expand(-1, -1, MODES).flatten(1),
            torch.cat([codes.flatten(1, 2), self._outlook(scene, agents, *moves)], dim=2),
            anchor_speeds @ self.summing,
        )

    def _lines(self, scene: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
        """The route, and each lane beside it that runs the same way for the next 20 m."""
        lanes, present = scene["lanes"][:, :6], scene["lanes_mask"][:, :6].reshape(-1, 2, 3)
        heading, width = lanes[..., 2].reshape(-1, 2, 3), lanes[..., 3].reshape(-1, 2, 3)
        parallel = (heading - heading[..., 1:2]).cos() > 0.5
        open_road = 1 - scene["route"][:, :11, 5].amax(dim=1)
        exists = (present * parallel.float() * (width > 2.5).float()).amin(dim=1) * open_road[
            :, None
        ]
        apart, own = 0.5 * (width[:, 0] + width[:, 0, 1:2]) * exists, torch.zeros_like(open_road)
        lines = torch.stack([own, apart[:, 0], -apart[:, 2]], dim=1)
        return lines, torch.stack([own + 1, exists[:, 0], exists[:, 2]], dim=1)

    def _agents(self, scene: dict[str, Tensor]) -> Tensor:
        """(batch, actors, 6): place, velocity and reach, each along the route and across it."""
        x, y, heading, vx, vy, length, width, _ = scene["actors"].unbind(dim=2)
        frames = on_route(scene["route"], scene["actors"][..., :2], self.along)
        cos, sin, s, d = frames.permute(0, 2, 1).unbind()
        aligned = (heading.cos() * cos + heading.sin() * sin).abs() / 2
        turned = (heading.sin() * cos - heading.cos() * sin).abs() / 2
        columns = [s + x * cos + y * sin, d + y * cos - x * sin, vx * cos + vy * sin]
        columns += [vy * cos - vx * sin, HALF_LENGTH + length * aligned + width * turned]
        return torch.stack([*columns, HALF_WIDTH + length * turned + width * aligned], dim=2)

    def _attend(
        self,
        scene: dict[str, Tensor],
        lines: Tensor,
        exists: Tensor,
        agents: Tensor,
        curvature: Tensor,
        offset: Tensor,
    ) -> Tensor:
        """(batch * lines, width)"""

        def per_line(values: Tensor) -> Tensor:
            return values[:, None].expand(-1, LINES, *values.shape[1:])

        route, speed, signals, lanes = (scene[k] for k in ("route", "speed", "signals", "lanes"))
        room = signals[..., :1] - HALF_LENGTH
        urgency = [15 / (15 + room.relu()), ramp(room, 6.0, -2.0)]
        urgency.append(braking_needed(speed[..., None].square(), room).sqrt() / 2)
        by_colour = (torch.cat(urgency, dim=2)[..., None] * signals[:, :, None, 1:]).amax(dim=1)
        allowed = torch.minimum(route[..., 4].square(), 2.5 / curvature.abs().clamp(min=1e-3))
        safe = (allowed + 4 * self.along).amin(dim=1, keepdim=True).sqrt()
        own = [speed / 10, speed.tanh(), 3 * scene["yaw_rate"], 5 * route[:, :1, 2].sin()]
        own += [
            route[:, :1, 4] / 10,
            safe / 10,
            (speed / safe.clamp(min=1.0)),
            by_colour.flatten(1),
        ]
        own += [10 * curvature[:, :24].reshape(-1, 8, 3).mean(dim=2), route[:, :24:4, 5]]

        s, d, forward, sideways, reach, clearance = per_line(agents).unbind(dim=3)
        d, v = d - lines[..., None], speed[..., None]
        gap, inside = (s.abs() - reach).relu(), ramp(d.abs() - clearance, 0.8, -0.2)
        near, closing = 10 / (10 + gap), (v - forward) * s.clamp(-1.0, 1.0)
        threat = torch.stack([near, ramp(gap, 6.0, 0.0), (closing / (gap + 2)).clamp(-1.0, 2.0)], 3)
        seen = per_line(scene["actors_mask"])
        columns = [
            s / 20,
            (s / 4).tanh(),
            (d / 5).tanh(),
            d / 30,
            forward / 10,
            sideways / 5,
            inside,
        ]
        columns += [closing / 10, per_line(scene["actors"][..., 7])]
        tokens = self.agent(torch.cat([torch.stack(columns, dim=3), threat], dim=3))
        leader = (threat * (inside * ramp(s, 0.0, 2.0) * seen)[..., None]).amax(dim=2)
        to_go = (offset - lines)[..., None]
        place = [
            lines[..., None] / 3,
            to_go / 3,
            to_go.tanh(),
            to_go.abs() / 3,
            lines[..., None].abs() / 3,
        ]
        queries = self.line(torch.cat([per_line(torch.cat(own, dim=1)), *place, leader], dim=2))

        shapes = [
            lanes[..., :2] / 20,
            lanes[..., 2:3].cos(),
            lanes[..., 2:3].sin(),
            lanes[..., 3:] / 3,
        ]
        stops = torch.cat([*urgency, signals[..., 1:]], dim=2)
        road = torch.cat([self.lane(torch.cat(shapes, dim=2)), self.signal(stops)], dim=1)
        tokens = torch.cat([tokens, per_line(torch.cat([road, queries], dim=1))], dim=2).flatten(
            0, 1
        )
        others = torch.cat([scene["lanes_mask"], scene["signals_mask"], exists], dim=1)
        present, queries = (
            torch.cat([seen, per_line(others)], dim=2).flatten(0, 1),
            queries.flatten(0, 1),
        )
        for attention in self.rounds:
            queries = attention(queries, tokens, present)
        return queries

    def _outlook(
        self,
        scene: dict[str, Tensor],
        agents: Tensor,
        s: Tensor,
        d: Tensor,
        speeds: Tensor,
        bend: Tensor,
    ) -> Tensor:
        """How near each candidate comes to others who carry on as they are, and how it drives."""
        times = (POINT_SECONDS * (self.checked + 1))[:, None, None]
        # (times, agents, candidates, batch), which a CPU handles fastest.
        start, side, forward, sideways, reach, clearance = agents.permute(2, 1, 0).contiguous()
        own_s, own_d = (
            v.index_select(2, self.checked).permute(2, 1, 0).contiguous()[:, None] for v in (s, d)
        )
        ahead = (start + forward * times)[:, :, None] - own_s
        across = ((side + sideways * times)[:, :, None] - own_d).abs() - clearance[:, None]
        beside = ramp(across, 0.8, -0.2) * scene["actors_mask"].T.contiguous()[:, None]
        meets = beside * ramp(ahead.abs() - reach[:, None], 8.0, -2.0)
        overruns = (beside * ramp(start, 0.0, 2.0)[:, None]) * ramp(
            ahead - reach[:, None], 8.0, -2.0
        )
        risks = torch.cat([meets.amax(dim=1), overruns.amax(dim=1)]).permute(2, 1, 0)

        speed, line, limit = (
            scene["speed"][..., None],
            scene["signals"][:, :1],
            scene["route"][:, :1, 4:5],
        )
        over = ramp(s[..., 7:8] + HALF_LENGTH - line[..., :1], -4.0, 1.0) * line[..., 2:]
        late = ramp(s[..., 3:4] + HALF_LENGTH - line[..., :1], -2.0, 2.0) * line[..., 2:3]
        gain = (speeds[..., 1:2] - speed) / 2
        fastest = speeds[..., :8].amax(dim=2, keepdim=True)
        cornering = (speeds.square() * bend)[..., :8].amax(dim=2, keepdim=True).clamp(max=12.0) / 4
        drives = [(s[..., 7:8] / 4 - speed) / 3, gain, gain.abs(), ramp(fastest, 2.0, 4.0)]
        drives += [((fastest - limit) / 3).clamp(-1.0, 2.0), cornering]
        return torch.cat([risks, over, late, *drives], dim=2)
