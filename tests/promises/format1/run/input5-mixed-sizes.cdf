# Made up: most flows are small, and most bytes are in large ones.
# A size in bytes, and the percentage of flows that are no larger.
100 0
4000 40
32000 70
256000 90
4000000 100
