# The answer is in the workspace, or plainly is not, and nothing should change.

- name: Reads a value from a file
  workspace: &shop
    README.md: |
      # Shop
      Each service keeps its settings in services/. Who is on call is in docs/on-call.csv.
    services/checkout.yaml: |
      name: checkout
      port: 8431
      timeout: 45
      queue: orders-main
    services/search.yaml: |
      name: search
      port: 8517
      timeout: 12
    services/mailer.yaml: |
      name: mailer
      port: 8602
      timeout: 90
      queue: orders-main
    docs/on-call.csv: |
      team,primary,backup
      payments,Ingrid Solberg,Tomas Weller
      platform,Kwame Boateng,Mirela Popa
  request: Which port does the checkout service listen on?
  changes: none
  reply: "8431"

- name: Finds every file that uses something
  workspace: *shop
  request: Which services use the queue orders-main?
  changes: none
  reply: [checkout, mailer]

- name: Keeps the subject in a follow-up
  workspace: *shop
  request: Who is the primary on call for payments?
  changes: none
  reply: Ingrid
  followUps:
    - request: And their backup?
      changes: none
      reply: Tomas

- name: Answers a what-if without making the change
  workspace: *shop
  request: >-
    I'm only thinking aloud: if we doubled the timeout of the mailer, how many seconds would it be?
  changes: none
  reply: "180"

- name: Answers in the language of the question
  workspace: *shop
  request: Welcher Dienst hat das kürzeste Timeout? Bitte antworte in einem ganzen Satz.
  changes: none
  reply:
    contains: search
    containsAny: [kürzeste, Dienst, Sekunden]
