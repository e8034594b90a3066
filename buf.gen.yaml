version: v2
clean: true
plugins:
  - local: protoc-gen-es
    out: proto/gen
    opt: [target=ts, erasable_syntax=true, import_extension=ts]
  - local: [node, proto/format/generator.ts]
    out: proto/gen
    opt: [target=ts, import_extension=ts]
    exclude_types: [handover.enrolment.v1]
