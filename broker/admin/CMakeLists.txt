tandemq_library(admin
  SOURCES admin.c backup.c browse.c call.c consumer_groups.c definitions.c describe.c destinations.c drain.c
          fields.c files.c metrics.c move.c status.c streams.c take.c unsupported.c users.c
          cluster/routes.c cluster/voucher.c cluster/workflow.c
  LINKS backup broker client_cluster common_http common_json)

file(GLOB embedded console/* openapi.json)
set_source_files_properties(files.c PROPERTIES
  OBJECT_DEPENDS "${embedded}" COMPILE_DEFINITIONS ADMIN_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}")
# Optimisation across files cannot see the symbols that its assembly defines.
set_source_files_properties(files.c PROPERTIES COMPILE_OPTIONS -fno-lto)
