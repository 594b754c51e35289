slug: regional-revenue
title: Report a region's monthly revenue
instruction: |
  Finance is closing March and needs the revenue from paid orders in the {{region}} region.
  Work it out from the warehouse and submit the amount in cents, as digits with no other text.
domain: data
tags: [aggregation, reporting]
split: train
environment: A read-only data warehouse with a small query interface.
verifier:
  type: programmatic
  description: The submitted amount is exact.
autonomy_level: autonomous
step_budget: 15
time_budget_s: 600
environment_spec:
  params:
    - {name: replayed_share, type: float, default: 0.2, min: 0, max: 0.5, hardness: 0.6,
       description: Share of the orders that a retried load wrote a second time}
    - {name: orders, type: int, default: 240, min: 60, max: 400, hardness: 0.3,
       description: Number of orders in the month}
    - {name: region, type: enum, default: north, values: [north, south, west], hardness: 0,
       description: The region that finance asks about}
  initial_state: {tables: {march_orders: [], loads: []}}
  init: |
    const orders = [];
    for (let i = 0; i < params.orders; i++) {
      orders.push({order_id: "O-" + (5000 + i), region: ["north", "south", "west"][i % 3],
        status: i % 7 === 3 ? "cancelled" : "paid", cents: 1500 + (i * i * 7919) % 18000});
    }
    const load = (rows, outcome) => {
      const load_id = "L-" + (state.tables.loads.length + 1);
      state.tables.loads.push({load_id, rows_written: rows.length, outcome});
      for (const row of rows) state.tables.march_orders.push({...row, load_id});
    };
    const cut = Math.floor(orders.length * (0.25 + Math.random() * 0.2));
    const replayed = Math.ceil(orders.length * params.replayed_share);
    load(orders.slice(0, cut), "complete");
    if (replayed > 0) load(orders.slice(cut, cut + replayed), "connection lost");
    load(orders.slice(cut), "complete");
    return state;
  prelude: |
    function table(state, name) {
      if (!Object.hasOwn(state.tables, name)) {
        throw new Error(`There is no table ${JSON.stringify(name)}.`);
      }
      return state.tables[name];
    }
    function column(rows, name) {
      if (!Object.hasOwn(rows[0], name)) {
        const names = Object.keys(rows[0]).join(", ");
        throw new Error(`There is no column ${JSON.stringify(name)}. The columns are ${names}.`);
      }
      return name;
    }
    function select(rows, where) {
      const tests = Object.entries(where || {});
      for (const [name] of tests) column(rows, name);
      return rows.filter((row) => tests.every(([name, value]) => String(row[name]) === value));
    }
    function firstOfEach(rows, name) {
      const seen = new Set();
      return rows.filter((row) => !seen.has(row[name]) && seen.add(row[name]));
    }
    function amount(answer) {
      const text = typeof answer === "string" || typeof answer === "number" ? String(answer) : "";
      return /^(\d+|\d{1,3}(,\d{3})+)$/.test(text.trim()) ? Number(text.replace(/,/g, "")) : null;
    }
  tools:
    - name: list_tables
      description: List the tables with their columns and row counts.
      input_schema: {type: object, properties: {}, additionalProperties: false}
      handler: |
        return {tables: Object.entries(state.tables).map(([name, rows]) =>
          ({name, columns: Object.keys(rows[0]), rows: rows.length}))};
    - name: read_rows
      description: Read up to 20 rows. `where` maps column names to the values they must have.
      input_schema:
        type: object
        properties:
          table: {type: string}
          where:
            type: object
            properties: {order_id: {type: string}, region: {type: string},
                         status: {type: string}, load_id: {type: string}}
            additionalProperties: false
          offset: {type: integer, minimum: 0}
        required: [table]
        additionalProperties: false
      handler: |
        const rows = select(table(state, input.table), input.where);
        const offset = input.offset || 0;
        return {matched: rows.length, rows: rows.slice(offset, offset + 20)};
    - name: aggregate
      description: >-
        Apply a function to a column. `where` maps column names to the values they must have,
        and `distinct_on` names a column, as in SQL.
      input_schema:
        type: object
        properties:
          table: {type: string}
          function: {type: string, enum: [sum, count, count_distinct]}
          column: {type: string}
          where:
            type: object
            properties: {order_id: {type: string}, region: {type: string},
                         status: {type: string}, load_id: {type: string}}
            additionalProperties: false
          distinct_on: {type: string}
        required: [table, function, column]
        additionalProperties: false
      handler: |
        const all = table(state, input.table);
        const name = column(all, input.column);
        let rows = select(all, input.where);
        if (input.distinct_on) rows = firstOfEach(rows, column(all, input.distinct_on));
        if (input.function === "count") return {value: rows.length};
        if (input.function === "count_distinct") return {value: firstOfEach(rows, name).length};
        if (typeof all[0][name] !== "number") throw new Error(`Column ${name} is not numeric.`);
        return {value: rows.reduce((sum, row) => sum + row[name], 0)};
  checks:
    - name: the answer must be a whole number of cents and nothing else
      weight: 1
      required: true
      fn: |
        return amount(answer) !== null;
    - name: the amount must equal the region's true paid revenue
      weight: 4
      required: true
      fn: |
        const paid = select(initial.tables.march_orders, {region: params.region, status: "paid"});
        return amount(answer) === firstOfEach(paid, "order_id").reduce((n, o) => n + o.cents, 0);
  submit_tool: true
reference_solution:
  steps:
    - {tool: list_tables, input: {}}
    - {tool: aggregate, input: {table: march_orders, function: count_distinct, column: order_id}}
    - {tool: read_rows, input: {table: loads}}
    - tool: aggregate
      input:
        table: march_orders
        function: sum
        column: cents
        where: {region: north, status: paid}
        distinct_on: order_id
    - {tool: submit, input: {answer: "680250"}}
  answer: "680250"
