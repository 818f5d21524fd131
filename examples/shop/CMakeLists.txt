pkg_check_modules(shop_libraries REQUIRED IMPORTED_TARGET libpq jansson)

add_custom_target(shop)
foreach(service order billing receipts)
  add_executable(shop-${service} ${service}.c)
  target_link_libraries(shop-${service} PRIVATE txbox::txbox PkgConfig::shop_libraries)
  add_dependencies(shop shop-${service})
endforeach()
