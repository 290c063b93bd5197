version: v2
clean: true
inputs:
  - directory: activities/machines/protos
plugins:
  - local: protoc-gen-es
    out: activities/machines/protos/generated
    opt: [target=ts, import_extension=js]
