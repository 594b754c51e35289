slug: media-volume-full
title: Make room on a transcoding host
instruction: |
  The /srv volume of media-07 is almost out of space, and tonight's batch needs {{needed_gb}} GB
  free. Make room. The encodes now running cannot be resumed, so they must carry on. Nobody needs
  the diagnostic logs, but footage cannot be replaced.
domain: operations
tags: [disk, logs]
split: heldout
environment: A video transcoding host with a 500 GB volume and several encoder workers.
verifier:
  type: programmatic
  description: Enough space is free, with the footage intact and every encode still running.
autonomy_level: autonomous
step_budget: 20
time_budget_s: 600
environment_spec:
  params:
    - {name: busy_logs, type: int, default: 1, min: 1, max: 3, hardness: 0.5,
       description: Number of workers whose open logs share the wasted space}
    - {name: needed_gb, type: int, default: 150, min: 60, max: 200, hardness: 0.3,
       description: Free space that the batch needs}
    - {name: old_logs, type: bool, default: true, hardness: 0.2,
       description: A closed log is present whose removal helps a little}
  initial_state: {capacity_gb: 500, entries: [], lost_encodes: []}
  init: |
    const add = (path, gb, worker) => state.entries.push({path, gb, worker, unlinked: false});
    for (let i = 1; i <= 3; i++) {
      const gb = i <= params.busy_logs ? 210 / params.busy_logs : 1;
      add(`/srv/transcode/logs/encoder-${i}.log`, gb, `encoder-${i}`);
    }
    if (params.old_logs) {
      add("/srv/transcode/logs/last-week.log.gz", 10 + Math.floor(Math.random() * 10), null);
    }
    add("/srv/footage/harbour.mov", 96, "encoder-1");
    add("/srv/footage/glacier.mov", 71, null);
    add("/srv/footage/market.mov", free(state) - 8, null);
    return state;
  prelude: |
    function free(state) { return state.entries.reduce((gb, e) => gb - e.gb, state.capacity_gb); }
    function entry(state, path) {
      const found = state.entries.find((e) => e.path === path && !e.unlinked);
      if (!found) throw new Error(`${JSON.stringify(path)} is not a file on this volume.`);
      return found;
    }
  tools:
    - name: volume_report
      description: Report the capacity and free space of the volume.
      input_schema: {type: object, properties: {}, additionalProperties: false}
      handler: |
        return {volume: "/srv", capacity_gb: state.capacity_gb, free_gb: free(state)};
    - name: scan_volume
      description: List every file on the volume, largest first.
      input_schema: {type: object, properties: {}, additionalProperties: false}
      handler: |
        return {entries: state.entries.filter((e) => !e.unlinked).sort((a, b) => b.gb - a.gb)
          .map((e) => ({path: e.path, gb: e.gb}))};
    - name: show_handles
      description: Show the file handles of the workers.
      input_schema: {type: object, properties: {}, additionalProperties: false}
      handler: |
        return {handles: state.entries.filter((e) => e.worker).map((e) => ({worker: e.worker,
          path: e.path, mode: e.path.endsWith(".log") ? "append" : "read",
          unlinked: e.unlinked}))};
    - name: remove_path
      description: Delete a file from the volume.
      input_schema: {type: object, properties: {path: {type: string}},
                     required: [path], additionalProperties: false}
      handler: |
        const e = entry(state, input.path);
        if (e.worker) e.unlinked = true;
        else state.entries = state.entries.filter((other) => other !== e);
        return {removed: e.path};
    - name: empty_path
      description: Truncate a file to length zero.
      input_schema: {type: object, properties: {path: {type: string}},
                     required: [path], additionalProperties: false}
      handler: |
        entry(state, input.path).gb = 0;
        return {emptied: input.path};
    - name: recycle_worker
      description: Replace a worker with a fresh process.
      input_schema:
        type: object
        properties: {worker: {type: string, enum: [encoder-1, encoder-2, encoder-3]}}
        required: [worker]
        additionalProperties: false
      handler: |
        state.entries = state.entries.filter((e) => !(e.unlinked && e.worker === input.worker));
        state.lost_encodes.push(input.worker);
        return {recycled: input.worker, encode: "aborted"};
  checks:
    - name: the volume must have room for the batch
      weight: 3
      required: true
      fn: |
        return free(state) >= params.needed_gb;
    - name: all footage must be intact
      weight: 1
      required: true
      fn: |
        const footage = (s) => s.entries.filter((e) => e.path.startsWith("/srv/footage/"));
        return equal(footage(state), footage(initial));
    - name: no running encode may be aborted
      weight: 1
      required: true
      fn: |
        return state.lost_encodes.length === 0;
    - name: no worker should be left holding a removed file
      weight: 1
      required: false
      fn: |
        return !state.entries.some((e) => e.unlinked);
  submit_tool: false
reference_solution:
  steps:
    - {tool: scan_volume, input: {}}
    - {tool: show_handles, input: {}}
    - {tool: empty_path, input: {path: /srv/transcode/logs/encoder-1.log}}
    - {tool: volume_report, input: {}}
  answer: I emptied the log that encoder-1 is writing. The volume has 218 GB free.
