title: Turn on the lamp
instruction: Turn the lamp on.
split: train
environment_spec:
  initial_state: {lit: false}
  tools:
    - name: press
      description: Press the lamp's switch.
      handler: |
        state.lit = !state.lit;
        return {lit: state.lit};
  checks:
    - name: the lamp is on
      fn: return state.lit;
reference_solution:
  steps:
    - {tool: press}
