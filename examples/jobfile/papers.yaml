job: papers
params:
  file: {required: true, help: "papers, as JSON Lines"}
  out: {default: ./export}

steps:
  - name: prepare
    sql: |
      CREATE TABLE IF NOT EXISTS paper (
        n bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
        id text UNIQUE NOT NULL, doi text, title text, raw jsonb)

  - name: load
    from: {file: "${file}", format: jsonl}
    to:
      table: paper
      mode: upsert
      key: [id]
      columns: {id: $.id, doi: $.doi, title: $.title, raw: $}
    partitions: 16
    max_rejects: 100

  - name: keep-published
    sql: DELETE FROM paper WHERE doi IS NULL

  - name: export
    from: {table: paper, columns: [id, doi, title], split_by: n}
    to:
      files: "${out}/paper.csv"
      format: csv
      items_per_file: 500000
    partitions: 4
