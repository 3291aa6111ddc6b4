"""Published environments, as their packages give them: each is checked, batched, trained briefly and drawn.

Some draw through OpenGL, so run it on a display, or under xvfb-run.
"""

from harness import HERE, peer, print_table, run_once, work

SOURCES = {
    "minigrid==3.3.0": ["gym:MiniGrid-DoorKey-5x5-v0", "gym:MiniGrid-Fetch-5x5-N2-v0"],
    "minatar==1.0.15": [f"gym:MinAtar/{name}-v1" for name in ("Breakout", "Asterix", "Freeway")],
    "popgym==1.0.7": [f"gym:popgym-{name}Easy-v0" for name in ("RepeatPrevious", "MineSweeper", "Autoencode")],
    "highway-env==1.12.2": ["gym:highway-fast-v0"],
    "gymnasium-robotics==1.4.2": ["gym:FetchReach-v4", "gym:PointMaze_UMaze-v3"],
    "mpe2==1.2.0": ["mpe2.simple_spread_v4:parallel_env", "mpe2.simple_speaker_listener_v4:env"],
    "pettingzoo==1.28.0": [
        *(f"pettingzoo.classic.{name}:env" for name in ("tictactoe_v3", "connect_four_v3", "leduc_holdem_v4")),
        "pettingzoo.sisl.multiwalker_v10:parallel_env",
    ],
    "lbforaging==2.0.0": ["gym:Foraging-8x8-2p-2f-v3"],
    "rware==2.0.0": ["gym:rware-tiny-2ag-v2"],
    "gym-anytrading==2.0.0": ["gym:stocks-v0", "gym:forex-v0"],
    "gymnax==1.1.0": ["gymnax:CartPole-v1", "gymnax:Breakout-MinAtar", "gymnax:FourRooms-misc"],
    "ale-py==0.12.1": ["gym:ALE/Pong-v5"],
}
HELPERS = "Box2D mujoco==3.3.7 pygame-ce rlcard"  # Gymnasium-Robotics fails on MuJoCo 4


def interpreter() -> str:
    return peer("published", f"--editable {HERE.parent} {' '.join(SOURCES)} {HELPERS}")


def row(python: str, package: str, source: str) -> list[str]:
    result = run_once(work(python, "published/one_published.py", source))
    severities = {kind: severity for kind, severity, _ in result["findings"] if kind != "unchecked"}
    verified = run_once(work(python, "published/verify_findings.py", source, *severities))["verified"]
    findings = [
        f"`{kind}` ({severity}{'' if kind in verified else ', NOT VERIFIED'})" for kind, severity in severities.items()
    ]
    return [package.replace("==", " "), f"`{source}`", result["agent"], result["picture"], ", ".join(findings)]


def main() -> None:
    python = interpreter()
    rows = (row(python, package, source) for package, sources in SOURCES.items() for source in sources)
    print_table(["Package", "Environment", "Agent", "Picture", "Findings"], rows)
