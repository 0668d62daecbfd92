set(CMAKE_AUTOMOC ON)
link_libraries(Qt6::Core Qt6::Network Qt6::RemoteObjects)
add_compile_definitions(QT_NO_FOREACH)

add_library(protocol STATIC protocol.cpp remote_module.cpp remote_modules.cpp plugin_interface.h)
target_include_directories(protocol PUBLIC .)
# Qt's headers are most of the work, so each target reads them once.
set(CMAKE_UNITY_BUILD ON)
set_target_properties(protocol PROPERTIES UNITY_BUILD ON)

if(AGENT_DECLARE_DEPENDENCIES)
  set(AGENT_DEPENDENCIES [["lez_core", "storage_module", "delivery_module"]])
else()
  # Hosts that know this key load them with the agent if they are installed. An owner's machine needs no wallet.
  set(AGENT_OPTIONAL_DEPENDENCIES [["storage_module", "delivery_module"]])
endif()
configure_file(metadata.json.in ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/metadata.json @ONLY)

add_library(agent_plugin MODULE agent_plugin.cpp runtime.cpp waiting_callers.cpp)
set_target_properties(agent_plugin PROPERTIES PREFIX "")
target_include_directories(agent_plugin PRIVATE ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
target_compile_definitions(agent_plugin PRIVATE AGENT_VERSION="${PROJECT_VERSION}")
target_link_libraries(agent_plugin PRIVATE protocol agent)

add_executable(test_host test/host.cpp test/published_module.cpp test/client.cpp)
target_link_libraries(test_host PRIVATE protocol)
target_compile_options(test_host PRIVATE -O1)

foreach(name lez_core storage_module delivery_module)
  file(CONFIGURE OUTPUT ${name}/metadata.json
       CONTENT [[{"name": "@name@", "version": "0.0.0", "type": "core", "logos_protocol_version": "0.4.0"}]] @ONLY)
  add_library(${name}_plugin MODULE test/stock_module.cpp)
  set_target_properties(${name}_plugin PROPERTIES PREFIX "")
  target_include_directories(${name}_plugin PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${name})
  target_compile_definitions(${name}_plugin PRIVATE STOCK_${name} STOCK_NAME="${name}")
  target_compile_options(${name}_plugin PRIVATE -O0)
  target_link_libraries(${name}_plugin PRIVATE protocol agent)
endforeach()
