add_compile_definitions(_GNU_SOURCE TANDEMQ_VERSION="${PROJECT_VERSION}")
include_directories(${PROJECT_SOURCE_DIR})
include_directories(SYSTEM ${PROJECT_BINARY_DIR}/generated)

if(TANDEMQ_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=address,undefined)
endif()
if(TANDEMQ_FUZZ)
  # clang counts NULL + 0, the end of an empty array, as an overflow.
  add_compile_options(-fsanitize=fuzzer-no-link -fno-sanitize=pointer-overflow)
endif()
if(TANDEMQ_SANITIZE_THREADS)
  add_compile_options(-fsanitize=thread)
  add_link_options(-fsanitize=thread)
endif()

if(NOT CMAKE_C_COMPILER_ID STREQUAL GNU OR TANDEMQ_SANITIZE OR TANDEMQ_SANITIZE_THREADS OR CMAKE_BUILD_TYPE STREQUAL Debug)
  set(TANDEMQ_TUNE OFF)
endif()
if(TANDEMQ_TUNE)
  # Objects have machine code too, so only the programs that need it take the time to be optimised as a whole.
  add_compile_options(-flto -ffat-lto-objects)
  add_link_options($<IF:$<BOOL:$<TARGET_PROPERTY:TANDEMQ_IS_HOT>>,-flto=auto,-fno-lto>)
  # A message passes a hundred small functions, so inlining pays. Vectors do not: they load at once what has just
  # been stored field by field. And with so much inlined, GCC sees overruns on paths that cannot be taken.
  add_compile_options(-fno-plt -fno-tree-vectorize --param=max-inline-insns-auto=120 --param=max-inline-insns-single=200
                      --param=inline-unit-growth=100 --param=large-stack-frame=2048)
  add_link_options(-Wno-stringop-overread -Wno-stringop-overflow)
  # Else GCC clears a struct with a string instruction, which takes longer to start than the stores would.
  if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
    add_compile_options(-mstringop-strategy=libcall)
  endif()
endif()

# For a program or library that every message passes.
function(tandemq_hot target)
  set_target_properties(${target} PROPERTIES TANDEMQ_IS_HOT ON)
endfunction()

# Turns on the warnings that product code must be free of.
function(tandemq_strict target)
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wconversion -Wshadow -Wstrict-prototypes
                                           $<$<BOOL:${TANDEMQ_WERROR}>:-Werror>)
endfunction()

# tandemq_library(name SOURCES ... [LINKS ...]): one internal static library.
function(tandemq_library name)
  cmake_parse_arguments(ARG "" "" "SOURCES;LINKS" ${ARGN})
  add_library(${name} STATIC ${ARG_SOURCES})
  target_link_libraries(${name} PUBLIC ${ARG_LINKS})
  tandemq_strict(${name})
endfunction()

# tandemq_program(name SOURCES ... LINKS ...): one installed executable.
function(tandemq_program name)
  cmake_parse_arguments(ARG "" "" "SOURCES;LINKS" ${ARGN})
  add_executable(${name} ${ARG_SOURCES})
  target_link_libraries(${name} PRIVATE ${ARG_LINKS})
  tandemq_strict(${name})
  install(TARGETS ${name})
endfunction()

# A library that users link. Its soname stays, whatever the release's number, because its interface only grows.
# nodelete: a thread that outlives its client, such as a host look-up, must not have its code unloaded.
function(tandemq_public_library target export_name output_name)
  tandemq_hot(${target})
  set(map ${PROJECT_SOURCE_DIR}/cmake/symbols.map)
  target_link_options(${target} PRIVATE LINKER:--version-script=${map} LINKER:-z,nodelete)
  set_target_properties(${target} PROPERTIES
    EXPORT_NAME ${export_name} OUTPUT_NAME ${output_name} VERSION ${PROJECT_VERSION} SOVERSION 0 LINK_DEPENDS ${map})
endfunction()
