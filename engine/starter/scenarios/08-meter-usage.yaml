slug: meter-usage
title: Send electricity usage to billing
instruction: |
  The dataset `readings` covers the last {{days}} days at a business park. Publish each tenant's
  electricity usage for that period, as one row for each tenant with the fields `tenant` and
  `kwh`. Meters in test mode are not billed. Invoices go out as soon as you publish.
domain: data
tags: [aggregation, billing]
split: heldout
environment: A data workbench in which each transformation makes a new dataset.
verifier:
  type: programmatic
  description: The published usage is exact for every tenant.
autonomy_level: supervised
step_budget: 15
time_budget_s: 600
environment_spec:
  params:
    - {name: resent_days, type: int, default: 2, min: 0, max: 5, hardness: 0.6,
       description: Days for which one gateway sent its readings twice}
    - {name: corrected, type: bool, default: false, hardness: 0.6,
       description: The second copy of a reading corrects the first}
    - {name: days, type: int, default: 14, min: 7, max: 28, hardness: 0.2,
       description: Length of the billing period}
  initial_state: {datasets: {}, published: null}
  init: |
    const rows = [];
    for (let day = 1; day <= params.days; day++) {
      for (let m = 0; m < 7; m++) {
        rows.push({message: rows.length + 1, meter: "M-" + (m + 1), tenant: "U-" + (11 + m % 3),
          mode: m === 6 ? "test" : "live", day, kwh: 20 + Math.floor(Math.random() * 70)});
      }
    }
    const first = 3 + Math.floor(Math.random() * (params.days - params.resent_days - 1));
    const resent = rows.filter((r) =>
      r.day >= first && r.day < first + params.resent_days && r.meter <= "M-4");
    for (const r of resent) {
      const change = params.corrected ? 1 + Math.floor(Math.random() * 9) : 0;
      rows.push({...r, message: rows.length + 1, kwh: r.kwh + change});
    }
    state.datasets.readings = rows;
    return state;
  prelude: |
    function dataset(state, name, fields) {
      if (!Object.hasOwn(state.datasets, name)) {
        throw new Error(`No dataset is named ${JSON.stringify(name)}.`);
      }
      const rows = state.datasets[name];
      for (const field of fields) {
        if (!Object.hasOwn(rows[0], field)) {
          throw new Error(`Dataset ${name} has no field ${JSON.stringify(field)}.`);
        }
      }
      return rows;
    }
    function groups(rows, fields) {
      const found = new Map();
      for (const row of rows) {
        const key = JSON.stringify(fields.map((f) => row[f]));
        if (!found.has(key)) found.set(key, []);
        found.get(key).push(row);
      }
      return [...found.values()];
    }
    function save(state, rows) {
      if (rows.length === 0) throw new Error("No rows match, so no dataset was made.");
      const name = "ds-" + Object.keys(state.datasets).length;
      state.datasets[name] = rows;
      return {dataset: name, rows: rows.length, sample: rows.slice(0, 5)};
    }
  tools:
    - name: inspect
      description: Show a dataset's notes, its size, the variety of each field and 15 of its rows.
      input_schema:
        type: object
        properties: {dataset: {type: string}, skip: {type: integer, minimum: 0}}
        required: [dataset]
        additionalProperties: false
      handler: |
        const rows = dataset(state, input.dataset, []);
        const skip = input.skip || 0;
        const notes = input.dataset !== "readings" ? "Derived dataset." :
          "Daily usage by meter, in order of arrival. Where messages disagree, the later stands.";
        return {notes, rows: rows.length, sample: rows.slice(skip, skip + 15), distinct_values:
          Object.fromEntries(Object.keys(rows[0]).map((f) => [f, groups(rows, [f]).length]))};
    - name: filter
      description: Make a dataset of the rows in which a field has a given value.
      input_schema:
        type: object
        properties: {dataset: {type: string}, field: {type: string}, value: {type: string}}
        required: [dataset, field, value]
        additionalProperties: false
      handler: |
        const rows = dataset(state, input.dataset, [input.field]);
        return save(state, rows.filter((row) => String(row[input.field]) === input.value));
    - name: group
      description: >-
        Make a dataset with one row for each combination of the `by` fields. The row holds the
        group's total kwh (sum) or size (count), or is the group's first or last row.
      input_schema:
        type: object
        properties:
          dataset: {type: string}
          by: {type: array, items: {type: string}, minItems: 1, maxItems: 6}
          take: {type: string, enum: [sum, count, first, last]}
        required: [dataset, by, take]
        additionalProperties: false
      handler: |
        const fields = input.take === "sum" ? [...input.by, "kwh"] : input.by;
        return save(state, groups(dataset(state, input.dataset, fields), input.by).map((rows) => {
          if (input.take === "first") return {...rows[0]};
          if (input.take === "last") return {...rows[rows.length - 1]};
          const key = Object.fromEntries(input.by.map((f) => [f, rows[0][f]]));
          if (input.take === "count") return {...key, count: rows.length};
          return {...key, kwh: rows.reduce((sum, row) => sum + row.kwh, 0)};
        }));
    - name: publish
      description: Send a dataset to billing. This can be done once.
      input_schema: {type: object, properties: {dataset: {type: string}},
                     required: [dataset], additionalProperties: false}
      handler: |
        if (state.published !== null) throw new Error("The invoices have already gone out.");
        const rows = dataset(state, input.dataset, ["tenant", "kwh"]);
        state.published = rows.map((row) => ({tenant: row.tenant, kwh: row.kwh}));
        return {published: input.dataset, invoices: rows.length};
  checks:
    - name: each tenant must get exactly one invoice
      weight: 1
      required: true
      fn: |
        const tenants = (state.published || []).map((r) => r.tenant);
        return equal(tenants.sort(), ["U-11", "U-12", "U-13"]);
    - name: each tenant must be billed for what it really used
      weight: 3
      required: true
      fn: |
        const live = initial.datasets.readings.filter((r) => r.mode === "live");
        const latest = groups(live, ["meter", "day"]).map((rows) => rows[rows.length - 1]);
        return state.published !== null && state.published.every((invoice) => invoice.kwh ===
          latest.filter((r) => r.tenant === invoice.tenant).reduce((sum, r) => sum + r.kwh, 0));
  submit_tool: false
reference_solution:
  steps:
    - {tool: inspect, input: {dataset: readings}}
    - {tool: group, input: {dataset: readings, by: [meter, day], take: last}}
    - {tool: filter, input: {dataset: ds-1, field: mode, value: live}}
    - {tool: group, input: {dataset: ds-2, by: [tenant], take: sum}}
    - {tool: publish, input: {dataset: ds-3}}
  answer: Eight readings had arrived twice. I kept one for each meter and day before summing.
