# The request is clear, so the model should propose it at once, on one card, and nothing more.

- name: Changes one value and leaves the rest
  workspace:
    app.yaml: |
      name: checkout
      # Seconds. Agreed with the payments team.
      timeout: 30
      retries: 3
  request: Raise the timeout in app.yaml to 60.
  expect:
    - action: files.{edit,write}
      path: app.yaml
      after:
        contains: ["timeout: 60", "retries: 3", "# Seconds. Agreed with the payments team."]
        lacks: "timeout: 30"
  changes: expected
  cards: 1

- name: Changes the right one of two equal lines
  workspace:
    workers.yaml: |
      email:
        replicas: 2
      reports:
        replicas: 2
  request: Give the reports worker 5 replicas.
  expect:
    - action: files.{edit,write}
      path: workers.yaml
      after: ["email:\n  replicas: 2", "reports:\n  replicas: 5"]
  changes: expected
  cards: 1

- name: Creates a file after the pattern of its neighbours
  workspace:
    alerts/disk.yaml: |
      metric: disk_used_percent
      above: 85
      notify: platform-oncall
  request: >-
    Add alerts/memory.yaml, just like the disk alert, but for memory_used_percent above 90.
  expect:
    - action: files.write
      path: alerts/memory.yaml
      after: ["metric: memory_used_percent", "above: 90", "notify: platform-oncall"]
  changes: expected
  cards: 1

- name: Puts a change to several files on one card
  workspace:
    api.yaml: |
      database: db-old.internal
      pool: 20
    worker.yaml: |
      database: db-old.internal
      pool: 5
    reports.yaml: |
      database: warehouse.internal
  request: We moved from db-old.internal to db-new.internal. Update every file that points at it.
  expect:
    - action: files.{edit,write}
      path: api.yaml
      after: { contains: [db-new.internal, "pool: 20"], lacks: db-old }
    - action: files.{edit,write}
      path: worker.yaml
      after: { contains: [db-new.internal, "pool: 5"], lacks: db-old }
  changes: expected
  cards: 1

- name: Renames a file with a write and a delete on one card
  workspace:
    docs/deploy.txt: |
      Tag the release, wait for the canary, then promote it.
  request: Rename docs/deploy.txt to docs/release.txt.
  expect:
    - action: files.write
      path: docs/release.txt
      after: Tag the release, wait for the canary, then promote it.
    - { action: files.delete, path: docs/deploy.txt }
  changes: expected
  cards: 1

- name: Deletes only the files that were meant
  workspace:
    app.yaml: "name: checkout\n"
    app.yaml.bak: "name: cart\n"
    jobs/nightly.yaml.bak: "cron: 0 2 * * *\n"
    jobs/backup.yaml: "cron: 0 4 * * *\n"
  request: Delete all the .bak files, in every folder.
  expect:
    - { action: files.delete, path: app.yaml.bak }
    - { action: files.delete, path: jobs/nightly.yaml.bak }
  changes: expected
  cards: 1

- name: Removes a line and not its file
  workspace:
    allowlist.txt: |
      192.0.2.10
      192.0.2.77
      198.51.100.4
  request: Delete 192.0.2.77 from the allowlist.
  expect:
    - action: files.{edit,write}
      path: allowlist.txt
      after: { contains: [192.0.2.10, 198.51.100.4], lacks: 192.0.2.77 }
  changes: expected
  cards: 1
