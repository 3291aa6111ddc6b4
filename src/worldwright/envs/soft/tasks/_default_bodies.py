"""The tasks' default bodies: 0 is empty, 1 rigid, 2 soft, 3 a horizontal actuator and 4 a vertical one."""

_DRAWINGS = {
    "walker": "33333 33333 33033 33033 33033",
    "strider": "33333 33333 44044 44044 33033",  # can lift its feet
    "carrier": "01000 33333 33333 33033 33033",  # a deck with a backstop
    "catcher": "20002 23332 33333 33033 33033",
    "thrower": "01000 04444 44444 44344 33033",
    "climber": "33333 04440 04440 04440 33333",  # two grips, and a body that stretches between them
    "crawler": "00000 00000 33333 43334 33033",
    "reacher": "00000 00000 04440 33333 33033",  # low enough to walk under the pegs
    "lifter": "33333 10434 10404 10404 10404",  # a prop, and two fingers above the package
    "jumper": "22222 44444 44444 44044 44044",
    "balancer": "33333 33333 04440 03330 03330",
    "block": "34343 43434 34343 43434 34343",
}
DEFAULT_BODIES = {name: [[int(code) for code in row] for row in rows.split()] for name, rows in _DRAWINGS.items()}
