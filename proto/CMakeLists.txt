set(generated ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
foreach(name client cluster gateway journal replication)
  add_custom_command(
    OUTPUT ${generated}/proto/${name}.pb-c.c ${generated}/proto/${name}.pb-c.h
    COMMAND ${PROTOC_C} --c_out=${generated} -I${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR}/${name}.proto
    DEPENDS ${name}.proto)
  list(APPEND generated_sources ${generated}/proto/${name}.pb-c.c)
endforeach()
# codec.c includes these.
set_source_files_properties(${generated}/proto/client.pb-c.c ${generated}/proto/journal.pb-c.c
  ${generated}/proto/replication.pb-c.c PROPERTIES HEADER_FILE_ONLY ON)
add_library(proto_generated OBJECT ${generated_sources})
tandemq_library(proto_messages SOURCES arena.c codec.c $<TARGET_OBJECTS:proto_generated> LINKS PkgConfig::PROTOBUF_C common_base)
add_dependencies(proto_messages proto_generated)

tandemq_library(proto SOURCES frame.c master_search.c protocols.c LINKS proto_messages common_base)

# Frames on a connection, for the servers.
tandemq_library(proto_channel SOURCES acceptor.c channel.c group_record.c openwire.c proof.c LINKS proto common)

tandemq_library(proto_rocketmq SOURCES rocketmq.c rocketmq_json.c LINKS common common_json proto_messages PkgConfig::YAJL)
