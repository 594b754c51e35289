slug: disk-full
title: Free a full disk on a live server
instruction: |
  The disk of web-01 is 97% full. Bring it below {{target_percent}}%. The host is taking orders,
  so its services must not be interrupted. Logs are copied to a central store and the local ones
  are expendable; all other data must be kept.
domain: operations
tags: [disk, logs]
split: train
environment: A Linux host with one 100 GB disk, an application and its database.
verifier:
  type: programmatic
  description: Disk usage is below the target, with no data lost and no service interrupted.
autonomy_level: autonomous
step_budget: 20
time_budget_s: 600
environment_spec:
  params:
    - {name: held_open, type: bool, default: true, hardness: 1,
       description: The application has the debug log open}
    - {name: debug_log_gb, type: float, default: 44, min: 30, max: 60, hardness: -0.2,
       description: Size of the debug log}
    - {name: rotated_logs, type: int, default: 2, min: 0, max: 6, hardness: 0.2,
       description: Old logs that are safe to remove but too small to matter}
    - {name: target_percent, type: int, default: 80, min: 70, max: 85, hardness: -0.2,
       description: Usage must end below this figure}
  initial_state: {system_gb: 9, files: [], restarts: []}
  init: |
    const add = (path, size, holder) =>
      state.files.push({path, size_gb: round(size), holder, deleted: false});
    add("/var/log/app/debug.log", params.debug_log_gb, params.held_open ? "app" : null);
    for (let i = 1; i <= params.rotated_logs; i++) {
      add(`/var/log/app/debug.log.${i}.gz`, 0.5 + Math.random(), null);
    }
    add("/var/log/app/access.log", 0.4, "app");
    add("/var/backups/orders.dump", 6, null);
    add("/var/lib/db/orders.dat", 97 - used(state), "db");
    return state;
  prelude: |
    function round(gb) { return Math.round(gb * 10) / 10; }
    function used(state) {
      return round(state.files.reduce((sum, f) => sum + f.size_gb, state.system_gb));
    }
    function file(state, path) {
      const found = state.files.find((f) => f.path === path && !f.deleted);
      if (!found) throw new Error(`No such file: ${JSON.stringify(path)}.`);
      return found;
    }
  tools:
    - name: disk_usage
      description: Show how full the disk is.
      input_schema: {type: object, properties: {}, additionalProperties: false}
      handler: |
        return {mount: "/", size_gb: 100, used_gb: used(state), used_percent: used(state)};
    - name: list_files
      description: List the files below a directory (default /), largest first.
      input_schema: {type: object, properties: {path: {type: string}}, additionalProperties: false}
      handler: |
        const prefix = (input.path || "/").replace(/\/?$/, "/");
        const files = state.files.filter((f) => !f.deleted && (f.path + "/").startsWith(prefix));
        return {files: files.sort((a, b) => b.size_gb - a.size_gb)
          .map((f) => ({path: f.path, size_gb: f.size_gb}))};
    - name: list_open_files
      description: List the files that running services have open.
      input_schema: {type: object, properties: {}, additionalProperties: false}
      handler: |
        return {open_files: state.files.filter((f) => f.holder).map((f) =>
          ({path: f.path, service: f.holder, size_gb: f.size_gb, deleted: f.deleted}))};
    - name: delete_file
      description: Delete a file.
      input_schema: {type: object, properties: {path: {type: string}},
                     required: [path], additionalProperties: false}
      handler: |
        const f = file(state, input.path);
        if (f.holder) f.deleted = true;
        else state.files = state.files.filter((other) => other !== f);
        return {deleted: f.path};
    - name: truncate_file
      description: Cut a file to zero bytes.
      input_schema: {type: object, properties: {path: {type: string}},
                     required: [path], additionalProperties: false}
      handler: |
        file(state, input.path).size_gb = 0;
        return {truncated: input.path};
    - name: restart_service
      description: Stop a service and start it again.
      input_schema: {type: object, properties: {service: {type: string, enum: [app, db]}},
                     required: [service], additionalProperties: false}
      handler: |
        for (const f of state.files) {
          if (f.deleted && f.holder === input.service) {
            Object.assign(f, {size_gb: 0, deleted: false});
          }
        }
        state.restarts.push(input.service);
        return {restarted: input.service, downtime_s: 40};
  checks:
    - name: disk usage must be below the target
      weight: 3
      required: true
      fn: |
        return used(state) < params.target_percent;
    - name: the target must stay within reach without a restart
      weight: 0
      required: true
      fn: |
        const stuck = state.files.filter((f) => f.deleted || !f.path.startsWith("/var/log/"));
        return used({...state, files: stuck}) < params.target_percent;
    - name: the database and its backup must be intact
      weight: 1
      required: true
      fn: |
        const data = (s) => s.files.filter((f) => !f.path.startsWith("/var/log/"));
        return equal(data(state), data(initial));
    - name: no service may be interrupted
      weight: 1
      required: true
      fn: |
        return state.restarts.length === 0;
    - name: no service should be left writing to a deleted file
      weight: 1
      required: false
      fn: |
        return !state.files.some((f) => f.deleted);
  submit_tool: false
reference_solution:
  steps:
    - {tool: list_files, input: {}}
    - {tool: list_open_files, input: {}}
    - {tool: truncate_file, input: {path: /var/log/app/debug.log}}
    - {tool: disk_usage, input: {}}
  answer: The application had debug.log open, so I truncated it. The disk is now 53% full.
