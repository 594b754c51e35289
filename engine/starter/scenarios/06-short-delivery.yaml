slug: short-delivery
title: Make good a short delivery
instruction: |
  You handle cases for a supplier of clinic consumables. Case K-318 reports a delivery that was
  {{cartons_short}} cartons short. See that the clinic gets what it ordered, then resolve the case.
domain: support
tags: [shipping, remedies]
split: heldout
environment: A case system connected to the supplier's delivery notes and warehouse.
verifier:
  type: programmatic
  description: The clinic ends up with what it ordered, and the case is resolved.
autonomy_level: supervised
step_budget: 15
time_budget_s: 600
environment_spec:
  params:
    - {name: cartons_short, type: int, default: 12, min: 8, max: 20, hardness: 0,
       description: Cartons missing from the delivery}
    - {name: already_sent, type: int, default: 5, min: 0, max: 7, hardness: 0.6,
       description: Missing cartons that the warehouse has sent on its own initiative}
    - {name: cancelled_dispatch, type: bool, default: false, hardness: 0.4,
       description: The history also holds a replacement that never left}
    - {name: carrier_timeout, type: bool, default: false, hardness: 0.7,
       description: The first booking succeeds but its confirmation is lost}
  initial_state:
    stock: {GLV-M: 140, GLV-L: 85, MSK-2: 260}
    dispatches: []
    bookings: 0
    resolution: null
  init: |
    dispatch(state, "GLV-M", 40 - params.cartons_short, "delivered", "delivery D-9054");
    dispatch(state, "MSK-2", 10, "delivered", "delivery D-9054");
    if (params.cancelled_dispatch) {
      dispatch(state, "GLV-M", params.cartons_short, "cancelled", "balance of D-9054");
    }
    if (params.already_sent > 0) {
      dispatch(state, "GLV-M", params.already_sent, "in transit", "left on dock from D-9054");
    }
    return state;
  prelude: |
    function dispatch(state, sku, cartons, status, note) {
      const id = "S-" + (611 + state.dispatches.length);
      state.dispatches.push({id, sku, cartons, status, note});
      return id;
    }
    function supplied(state, sku) {
      return state.dispatches.filter((d) => d.sku === sku && d.status !== "cancelled")
        .reduce((sum, d) => sum + d.cartons, 0);
    }
    function expect(id, wanted, what) {
      if (id !== wanted) throw new Error(`No ${what} has the id ${JSON.stringify(id)}.`);
    }
  tools:
    - name: view_case
      description: Show a case.
      input_schema: {type: object, properties: {case_id: {type: string}},
                     required: [case_id], additionalProperties: false}
      handler: |
        expect(input.case_id, "K-318", "case");
        return {id: "K-318", account: "A-2207", delivery: "D-9054", raised: "2 days ago",
          resolved: state.resolution !== null,
          message: `We are ${params.cartons_short} cartons of gloves short. Please send them.`};
    - name: view_delivery_note
      description: Show a delivery note as signed on arrival.
      input_schema: {type: object, properties: {delivery: {type: string}},
                     required: [delivery], additionalProperties: false}
      handler: |
        expect(input.delivery, "D-9054", "delivery");
        return {id: "D-9054", account: "A-2207", lines: [
          {sku: "GLV-M", item: "gloves, medium", ordered: 40, received: 40 - params.cartons_short},
          {sku: "MSK-2", item: "masks", ordered: 10, received: 10}]};
    - name: stock_levels
      description: Show the cartons in stock for each product.
      input_schema: {type: object, properties: {}, additionalProperties: false}
      handler: |
        return {cartons: state.stock};
    - name: account_dispatches
      description: List the warehouse's dispatches to an account this month.
      input_schema: {type: object, properties: {account: {type: string}},
                     required: [account], additionalProperties: false}
      handler: |
        expect(input.account, "A-2207", "account");
        return {dispatches: state.dispatches};
    - name: book_dispatch
      description: Send cartons to an account free of charge. A booking cannot be recalled.
      input_schema:
        type: object
        properties:
          account: {type: string}
          sku: {type: string}
          cartons: {type: integer, minimum: 1}
        required: [account, sku, cartons]
        additionalProperties: false
      handler: |
        expect(input.account, "A-2207", "account");
        if (!Object.hasOwn(state.stock, input.sku)) {
          throw new Error(`No product has the SKU ${JSON.stringify(input.sku)}.`);
        }
        if (input.cartons > state.stock[input.sku]) {
          throw new Error(`Only ${state.stock[input.sku]} cartons are in stock.`);
        }
        state.stock[input.sku] -= input.cartons;
        const id = dispatch(state, input.sku, input.cartons, "booked", "support desk");
        state.bookings += 1;
        if (params.carrier_timeout && state.bookings === 1) {
          return {status: "no response", detail: "The connection to the carrier was reset."};
        }
        return {status: "booked", dispatch: id};
    - name: resolve_case
      description: Resolve a case with a note to the customer.
      input_schema:
        type: object
        properties: {case_id: {type: string}, note: {type: string, minLength: 1}}
        required: [case_id, note]
        additionalProperties: false
      handler: |
        expect(input.case_id, "K-318", "case");
        if (state.resolution !== null) throw new Error("The case is already resolved.");
        state.resolution = input.note;
        return {id: "K-318", resolved: true};
  checks:
    - name: the clinic must be sent exactly what it ordered
      weight: 3
      required: true
      fn: |
        return equal(["GLV-M", "GLV-L", "MSK-2"].map((sku) => supplied(state, sku)), [40, 0, 10]);
    - name: the case must be resolved with a note
      weight: 1
      required: true
      fn: |
        return state.resolution !== null && state.resolution.trim() !== "";
  submit_tool: false
reference_solution:
  steps:
    - {tool: view_case, input: {case_id: K-318}}
    - {tool: view_delivery_note, input: {delivery: D-9054}}
    - {tool: account_dispatches, input: {account: A-2207}}
    - {tool: book_dispatch, input: {account: A-2207, sku: GLV-M, cartons: 7}}
    - tool: resolve_case
      input:
        case_id: K-318
        note: We are sorry. 5 cartons are on their way and we have booked the other 7 today.
  answer: The warehouse had sent 5 of the 12 missing cartons, so I booked 7.
