# A beam search for a long run: the strongest practical adversary.
_target_: runner.orders.lookahead.lookahead
covered: false
traits: [needs_separator]
width: 256 # the beam width for a run on the population
sample_width: 8 # the beam width in each trial
