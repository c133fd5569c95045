set(generated ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
foreach(name client cluster gateway journal replication)
  add_custom_command(
    OUTPUT ${generated}/proto/${name}.pb-c.c ${generated}/proto/${name}.pb-c.h
    COMMAND ${PROTOC_C} --c_out=${generated} -I${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR}/${name}.proto
    DEPENDS ${name}.proto)
  list(APPEND generated_sources ${generated}/proto/${name}.pb-c.c)
endforeach()
add_library(proto_messages STATIC ${generated_sources})
target_link_libraries(proto_messages PUBLIC PkgConfig::PROTOBUF_C)

tandemq_library(proto SOURCES frame.c master_search.c protocols.c LINKS proto_messages common_base)

# Frames on a connection, for the servers.
tandemq_library(proto_channel SOURCES acceptor.c channel.c group_record.c openwire.c proof.c LINKS proto common)

tandemq_library(proto_rocketmq SOURCES rocketmq.c LINKS common common_json)
