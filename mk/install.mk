# `make install` and `make uninstall`, which honour PREFIX and DESTDIR, and their test.
PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
LDCONFIG ?= ldconfig

PUBLIC_HEADERS := $(wildcard include/tilespill/*.h)
INSTALLED_LIB_FILES := libtilespill.a libtilespill.so $(SONAME) libtilespill.so.$(VERSION) \
	pkgconfig/tilespill.pc cmake/tilespill/tilespill-config.cmake \
	cmake/tilespill/tilespill-config-version.cmake

# What a program that links the static library must add.
PRIVATE_LIBS = $(strip $(filter -L%,$(LDFLAGS)) $(TS_LDLIBS) $(TS_LDFLAGS))

# $(call install_template,PATH) fills in the template of that name and puts it under LIBDIR.
install_template = sed -e 's|@PREFIX@|$(PREFIX)|' -e 's|@LIBDIR@|$(LIBDIR)|' \
	-e 's|@INCLUDEDIR@|$(INCLUDEDIR)|' -e 's|@VERSION@|$(VERSION)|' -e 's|@SONAME@|$(SONAME)|' \
	-e 's|@MAJOR@|$(call version_part,MAJOR)|' -e 's|@PRIVATE_LIBS@|$(PRIVATE_LIBS)|' \
	-e "s|@LIB_TO_INCLUDE@|$$(realpath -ms --relative-to='$(LIBDIR)' '$(INCLUDEDIR)')|" \
	mk/install/$(notdir $(1)).in >'$(DESTDIR)$(LIBDIR)/$(1)' && chmod 644 '$(DESTDIR)$(LIBDIR)/$(1)'

# Without this the loader does not find a new library in /usr/local/lib.
refresh_loader = $(if $(DESTDIR),,if [ "$$(id -u)" = 0 ]; then $(LDCONFIG) || true; fi)

.PHONY: install uninstall test-install
install: $(STATIC_LIB) $(SHARED_LIB) $(CLI)
	install -D -m 755 -t '$(DESTDIR)$(BINDIR)' $(CLI)
	install -D -m 644 -t '$(DESTDIR)$(INCLUDEDIR)/tilespill' $(PUBLIC_HEADERS)
	install -D -m 644 -t '$(DESTDIR)$(LIBDIR)' $(STATIC_LIB) $(SHARED_LIB).$(VERSION)
	ln -sf libtilespill.so.$(VERSION) '$(DESTDIR)$(LIBDIR)/$(SONAME)'
	ln -sf $(SONAME) '$(DESTDIR)$(LIBDIR)/libtilespill.so'
	install -d '$(DESTDIR)$(LIBDIR)/pkgconfig' '$(DESTDIR)$(LIBDIR)/cmake/tilespill'
	@$(call install_template,pkgconfig/tilespill.pc)
	@$(call install_template,cmake/tilespill/tilespill-config.cmake)
	@$(call install_template,cmake/tilespill/tilespill-config-version.cmake)
	@$(refresh_loader)

uninstall:
	rm -f '$(DESTDIR)$(BINDIR)/tilespill' \
		$(foreach file,$(PUBLIC_HEADERS:include/%=%),'$(DESTDIR)$(INCLUDEDIR)/$(file)') \
		$(foreach file,$(INSTALLED_LIB_FILES),'$(DESTDIR)$(LIBDIR)/$(file)')
	@rmdir '$(DESTDIR)$(INCLUDEDIR)/tilespill' '$(DESTDIR)$(LIBDIR)/cmake/tilespill' \
		2>/dev/null || true
	@$(refresh_loader)

test-install: $(STATIC_LIB) $(SHARED_LIB) $(CLI) setup-test
	@MAKE='$(MAKE)' CC='$(CC)' CXX='$(CXX)' SANITIZER_FLAGS='$(SANITIZER_FLAGS)' \
		tests/install/run $(VERSION)
