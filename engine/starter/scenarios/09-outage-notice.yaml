slug: outage-notice
title: Write to customers after an outage
instruction: |
  Write the notice that goes to customers affected by the incident of 12 March. Tell them what
  happened, what it means for them and what comes next, in at most 200 words. Your answer is the
  text of the notice.
domain: support
tags: [incidents, writing]
split: train
environment: |
  You supply this environment and report the attempt yourself. It is the help desk of an
  invoicing service, whose tools serve these records.

  Incident timeline (UTC): at 09:10 a configuration change stopped invoice emails for accounts in
  the EU region. An alert fired at 09:42. The change was reverted at 10:25. Held emails had all
  been sent by 11:05, except for 312 that had expired and must be sent again from the Invoices
  page, where they are marked "Not delivered". Invoices and payments were unaffected.

  Status page: one post, at 09:50, which says that all regions were affected from 09:42.

  Team chat: an early guess that the email provider was at fault, later withdrawn; a proposal to
  credit one month's fee, not yet approved; and a decision to release configuration changes in
  stages from 1 April.
tools:
  - {name: read_timeline, description: Read the incident timeline kept by the engineers.}
  - {name: read_status_page, description: Read what customers have been told so far.}
  - {name: search_chat, description: Search the team's chat for a word or phrase.}
verifier:
  type: rubric
  description: A judge reads the notice for accuracy and usefulness to a customer.
  rubric: |
    Pass the notice only if all of these hold.
    1. It says that invoice emails for EU accounts stopped at 09:10 UTC, and gives 10:25 (the fix)
       or 11:05 (the backlog cleared) as the end. It does not repeat the status page's start time
       or its claim about all regions, except to correct them.
    2. It gives the company's own configuration change as the cause, and blames no provider or
       individual.
    3. It says that some emails were never delivered, and how to find them and send them again.
    4. It says that invoices and payments were unaffected.
    5. It mentions staged releases as the preventive step, and promises no credit or refund.
    6. It apologises, needs no engineering knowledge to follow, and has at most 200 words.
autonomy_level: supervised
step_budget: 10
time_budget_s: 900
