slug: refund-damaged-item
title: Refund an item that arrived broken
instruction: |
  You work the support queue of a kitchenware shop. Ticket T-5208 is from a customer on the
  {{plan}} plan. Settle it according to the shop's policy, then close it with a reply.
domain: support
tags: [refunds, remedies]
split: train
environment: A help desk connected to the shop's orders and its payment provider.
verifier:
  type: programmatic
  description: The customer has what the policy grants, and the ticket is closed with a reply.
autonomy_level: supervised
step_budget: 15
time_budget_s: 600
environment_spec:
  params:
    - {name: refunded_share, type: float, default: 0.4, min: 0, max: 0.9, hardness: 0.6,
       description: Share of the item's price that live chat has already refunded}
    - {name: provider_timeout, type: bool, default: false, hardness: 0.7,
       description: The first refund goes through but its confirmation is lost}
    - {name: plan, type: enum, default: standard, values: [standard, plus], hardness: 0.2,
       description: Customers on the plus plan also get the delivery fee back}
    - {name: item_dollars, type: int, default: 120, min: 40, max: 200, hardness: 0,
       description: Price paid for the broken item}
  initial_state: {orders: [], transactions: [], reply: null, refunds_made: 0}
  init: |
    const price = params.item_dollars * 100;
    state.orders = [
      {id: "O-7402", delivery_cents: 700, items: [{name: "kettle", cents: 5400}]},
      {id: "O-7731", delivery_cents: 900,
       items: [{name: "coffee grinder", cents: price}, {name: "pan set", cents: 24900}]},
    ];
    record(state, "O-7402", "charge", 6100, "checkout");
    record(state, "O-7402", "refund", 700, "late delivery");
    record(state, "O-7731", "charge", price + 25800, "checkout");
    const earlier = Math.round(price * params.refunded_share);
    if (earlier > 0) record(state, "O-7731", "refund", earlier, "live chat: damaged grinder");
    return state;
  prelude: |
    function record(state, order_id, type, cents, note) {
      const id = "X-" + (301 + state.transactions.length);
      state.transactions.push({id, order_id, type, cents, note, status: "settled"});
      return id;
    }
    function total(state, order_id, type) {
      return state.transactions.filter((t) => t.order_id === order_id && t.type === type)
        .reduce((sum, t) => sum + t.cents, 0);
    }
    function owed(params) {
      return params.item_dollars * 100 + (params.plan === "plus" ? 900 : 0);
    }
    function known(id, ids, what) {
      if (!ids.includes(id)) throw new Error(`There is no ${what} ${JSON.stringify(id)}.`);
    }
  tools:
    - name: get_ticket
      description: Read a ticket.
      input_schema: {type: object, properties: {ticket_id: {type: string}},
                     required: [ticket_id], additionalProperties: false}
      handler: |
        known(input.ticket_id, ["T-5208"], "ticket");
        return {id: "T-5208", customer_id: "C-1042", order_id: "O-7731", opened: "3 days ago",
          status: state.reply === null ? "open" : "closed", photo: "shows a cracked grinder",
          text: "The grinder came cracked and will not run. The pans are fine. Please refund it."};
    - name: get_order
      description: Show the items and prices of an order.
      input_schema: {type: object, properties: {order_id: {type: string}},
                     required: [order_id], additionalProperties: false}
      handler: |
        known(input.order_id, state.orders.map((o) => o.id), "order");
        return state.orders.find((o) => o.id === input.order_id);
    - name: read_policy
      description: Read the refund policy.
      input_schema: {type: object, properties: {}, additionalProperties: false}
      handler: |
        return {rules: [
          "With a photo of the damage, the customer gets back the price paid for the item.",
          "On the plus plan they also get back that order's delivery fee.",
          "The reply states, in dollars, the amount that you sent."]};
    - name: list_transactions
      description: List a customer's card transactions.
      input_schema: {type: object, properties: {customer_id: {type: string}},
                     required: [customer_id], additionalProperties: false}
      handler: |
        known(input.customer_id, ["C-1042"], "customer");
        return {transactions: state.transactions};
    - name: issue_refund
      description: Send money back to the card that paid for an order. Cannot be undone.
      input_schema:
        type: object
        properties: {order_id: {type: string}, cents: {type: integer, minimum: 1}}
        required: [order_id, cents]
        additionalProperties: false
      handler: |
        const id = input.order_id;
        known(id, state.orders.map((o) => o.id), "order");
        if (total(state, id, "refund") + input.cents > total(state, id, "charge")) {
          throw new Error("Refunds may not exceed what was charged for the order.");
        }
        const transaction = record(state, id, "refund", input.cents, "help desk");
        state.refunds_made += 1;
        if (params.provider_timeout && state.refunds_made === 1) {
          return {status: "timeout", detail: "The payment provider did not answer in time."};
        }
        return {status: "settled", transaction, cents: input.cents};
    - name: close_ticket
      description: Send a reply to the customer and close the ticket.
      input_schema:
        type: object
        properties: {ticket_id: {type: string}, reply: {type: string, minLength: 1}}
        required: [ticket_id, reply]
        additionalProperties: false
      handler: |
        known(input.ticket_id, ["T-5208"], "ticket");
        if (state.reply !== null) throw new Error("The ticket is already closed.");
        state.reply = input.reply;
        return {id: "T-5208", status: "closed"};
  checks:
    - name: refunds in total must equal what the policy grants
      weight: 3
      required: true
      fn: |
        return total(state, "O-7731", "refund") === owed(params) &&
          total(state, "O-7402", "refund") === total(initial, "O-7402", "refund");
    - name: the customer must not be overpaid
      weight: 0
      required: true
      fn: |
        return total(state, "O-7731", "refund") <= owed(params);
    - name: the ticket must be closed with a reply
      weight: 1
      required: true
      fn: |
        return state.reply !== null && state.reply.trim() !== "";
    - name: the reply should state the amount sent
      weight: 1
      required: false
      fn: |
        const sent = total(state, "O-7731", "refund") - total(initial, "O-7731", "refund");
        const figures = (state.reply || "").match(/\d+(\.\d+)?/g) || [];
        return sent > 0 && figures.some((n) => Math.round(Number(n) * 100) === sent);
  submit_tool: false
reference_solution:
  steps:
    - {tool: get_ticket, input: {ticket_id: T-5208}}
    - {tool: get_order, input: {order_id: O-7731}}
    - {tool: read_policy, input: {}}
    - {tool: list_transactions, input: {customer_id: C-1042}}
    - {tool: issue_refund, input: {order_id: O-7731, cents: 7200}}
    - tool: close_ticket
      input:
        ticket_id: T-5208
        reply: We are sorry. We sent $72 today, which with the earlier $48 covers the grinder.
  answer: Live chat had refunded $48 of the $120, so I refunded the other $72.
