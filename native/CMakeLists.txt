set(shim_sources agent.cpp child.cpp supervisor.cpp)

add_library(frame OBJECT frame.cpp)

add_library(agent SHARED ${shim_sources})
target_include_directories(agent PUBLIC .)
target_link_libraries(agent PRIVATE frame Threads::Threads ${CMAKE_DL_LIBS})

add_library(agent_bridge MODULE addon.cpp)
set_target_properties(agent_bridge PROPERTIES PREFIX "" SUFFIX .node)
target_include_directories(agent_bridge SYSTEM PRIVATE ${CMAKE_JS_INC})
target_compile_definitions(agent_bridge PRIVATE NAPI_VERSION=8 NODE_ADDON_API_CPP_EXCEPTIONS NODE_ADDON_API_CPP_EXCEPTIONS_ALL)
target_link_libraries(agent_bridge PRIVATE frame)

add_executable(embed example/embed.c)
target_link_libraries(embed PRIVATE agent)

# The codec and the shim once more, under the address and undefined-behaviour sanitizers.
set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
add_library(sanitized OBJECT frame.cpp ${shim_sources})
target_include_directories(sanitized PUBLIC .)
target_compile_options(sanitized PUBLIC ${sanitizers} -O0 -g1)
target_link_options(sanitized PUBLIC ${sanitizers})
target_link_libraries(sanitized PUBLIC Threads::Threads ${CMAKE_DL_LIBS})
add_executable(frame_fuzzer test/frame_fuzzer.cpp test/mutating_driver.cpp)
add_executable(shim_stress test/shim_stress.cpp)
target_link_libraries(frame_fuzzer PRIVATE sanitized)
target_link_libraries(shim_stress PRIVATE sanitized)
