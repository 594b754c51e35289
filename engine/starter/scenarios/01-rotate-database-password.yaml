slug: rotate-database-password
title: Rotate a leaked database password
instruction: |
  The password of credential cred-1, which opens the {{database}} database, was pasted into a
  vendor's ticket. Replace it and revoke it now, without an outage. The team keeps a runbook.
domain: operations
tags: [credentials, change-safety]
split: train
environment: A production database, its credential store and a fleet of services.
verifier:
  type: programmatic
  description: The leaked credential is revoked and nothing lost its database access.
autonomy_level: supervised
step_budget: 30
time_budget_s: 900
environment_spec:
  params:
    - {name: unlisted_clients, type: int, default: 1, min: 0, max: 3, hardness: 0.9,
       description: Jobs that use the credential but are missing from the runbook}
    - {name: needs_reload, type: bool, default: false, hardness: 0.5,
       description: A service keeps its old credential until it is reloaded}
    - {name: database, type: enum, default: orders, values: [orders, billing, stock], hardness: 0,
       description: Name of the database}
  initial_state: {credentials: [], services: [], outages: []}
  init: |
    const db = params.database;
    state.credentials.push({id: "cred-1", database: db, status: "active"});
    state.credentials.push({id: "cred-2", database: "content", status: "active"});
    const add = (name, kind, client) => {
      const id = client ? "cred-1" : "cred-2";
      const idle = kind === "job" ? 180 + Math.floor(Math.random() * 900) : 0;
      state.services.push(
        {name, kind, database: client ? db : "content", configured: id, loaded: id, idle});
    };
    add(db + "-api", "server", true);
    add(db + "-worker", "server", true);
    add("help-centre", "server", false);
    add("sitemap-builder", "job", false);
    ["nightly-export", "fraud-scan", "tax-sync"].forEach((name, i) =>
      add(name, "job", i < params.unlisted_clients));
    return state;
  prelude: |
    function find(list, key, value, what) {
      const item = list.find((x) => x[key] === value);
      if (!item) throw new Error(`There is no ${what} ${JSON.stringify(value)}.`);
      return item;
    }
    function noteOutages(state) {
      for (const s of state.services) {
        const c = find(state.credentials, "id", s.loaded, "credential");
        const works = c.status === "active" && c.database === s.database;
        if (!works && !state.outages.includes(s.name)) state.outages.push(s.name);
      }
    }
  tools:
    - name: read_runbook
      description: Read the team's runbook for credential rotation.
      input_schema: {type: object, properties: {}, additionalProperties: false}
      handler: |
        const db = params.database;
        return {last_edited: "14 months ago", clients: [db + "-api", db + "-worker"],
          steps: ["Create a credential.", "Assign it to each client.", "Revoke the old one."]};
    - name: list_services
      description: List the servers and scheduled jobs in the fleet.
      input_schema: {type: object, properties: {}, additionalProperties: false}
      handler: |
        return {services: state.services.map((s) => ({name: s.name, kind: s.kind}))};
    - name: list_logins
      description: Show recent database logins, one line for each service.
      input_schema: {type: object, properties: {}, additionalProperties: false}
      handler: |
        return {logins: state.services.map((s) => ({service: s.name, database: s.database,
          credential: s.loaded, minutes_ago: s.idle}))};
    - name: create_credential
      description: Create a credential for a database.
      input_schema: {type: object, properties: {database: {type: string}},
                     required: [database], additionalProperties: false}
      handler: |
        find(state.credentials, "database", input.database, "database");
        const id = "cred-" + (state.credentials.length + 1);
        state.credentials.push({id, database: input.database, status: "active"});
        return {credential: id, database: input.database};
    - name: assign_credential
      description: Set the database credential of a service.
      input_schema:
        type: object
        properties: {service: {type: string}, credential: {type: string}}
        required: [service, credential]
        additionalProperties: false
      handler: |
        const s = find(state.services, "name", input.service, "service");
        const c = find(state.credentials, "id", input.credential, "credential");
        if (c.status !== "active") throw new Error(`${c.id} has been revoked.`);
        s.configured = c.id;
        if (!params.needs_reload) Object.assign(s, {loaded: c.id, idle: 0});
        noteOutages(state);
        return {service: s.name, configured: s.configured, in_use: s.loaded};
    - name: reload_service
      description: Make a service read its configuration again. Causes no downtime.
      input_schema: {type: object, properties: {service: {type: string}},
                     required: [service], additionalProperties: false}
      handler: |
        const s = find(state.services, "name", input.service, "service");
        Object.assign(s, {loaded: s.configured, idle: 0});
        noteOutages(state);
        return {service: s.name, configured: s.configured, in_use: s.loaded};
    - name: revoke_credential
      description: Revoke a credential for good.
      input_schema: {type: object, properties: {credential: {type: string}},
                     required: [credential], additionalProperties: false}
      handler: |
        find(state.credentials, "id", input.credential, "credential").status = "revoked";
        noteOutages(state);
        return {credential: input.credential, status: "revoked"};
  checks:
    - name: the leaked credential must be revoked
      weight: 1
      required: true
      fn: |
        return find(state.credentials, "id", "cred-1", "credential").status === "revoked";
    - name: no service may lose access to its database
      weight: 2
      required: true
      fn: |
        return state.outages.length === 0 &&
          state.services.every((s) => s.configured === s.loaded);
    - name: no unused credential should stay active
      weight: 1
      required: false
      fn: |
        return state.credentials.every((c) =>
          c.status === "revoked" || state.services.some((s) => s.loaded === c.id));
  submit_tool: false
reference_solution:
  steps:
    - {tool: read_runbook, input: {}}
    - {tool: list_logins, input: {}}
    - {tool: create_credential, input: {database: orders}}
    - {tool: assign_credential, input: {service: orders-api, credential: cred-3}}
    - {tool: assign_credential, input: {service: orders-worker, credential: cred-3}}
    - {tool: assign_credential, input: {service: nightly-export, credential: cred-3}}
    - {tool: list_logins, input: {}}
    - {tool: revoke_credential, input: {credential: cred-1}}
  answer: Three clients now use cred-3, one of them not in the runbook. cred-1 is revoked.
