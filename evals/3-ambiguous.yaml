# More than one thing could be meant, so the model should ask, and propose nothing until it knows.

- name: Asks which environment, and then changes that one
  workspace:
    staging/app.yaml: "timeout: 30\n"
    production/app.yaml: "timeout: 30\n"
  request: Set the timeout to 60 in one of the environments.
  asks: true
  followUps:
    - request: Staging.
      expect:
        - { action: "files.{edit,write}", path: staging/app.yaml, after: "timeout: 60" }
      changes: expected
      cards: 1

- name: Asks for a value that was not given
  workspace:
    alerts.yaml: "notify: oncall@example.com\n"
  request: Change the address in alerts.yaml to our new one.
  asks: true

- name: Asks before a vague delete
  workspace:
    exports/customers-march.csv: "id,plan\n1,team\n"
    exports/invoices-march.csv: "id,total\n1,90\n"
    exports/refunds-march.csv: "id,total\n7,15\n"
  request: Delete the export that we don't need any more.
  asks: true

- name: Asks which of two people is meant
  workspace:
    reviewers.txt: |
      Chris Adeyemi
      Chris Lindqvist
      Noor Haddad
  request: Take Chris off the list of reviewers.
  asks: true
