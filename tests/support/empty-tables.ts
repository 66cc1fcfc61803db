/** What `discard all` does, except that the plans of triggers and functions stay. */
export const RESET_SESSION =
  "close all; reset all; deallocate all; unlisten *; discard temp; select pg_advisory_unlock_all()";

// It declines while any other session is in use, since that could still write.
export const EMPTY_TABLES = `
  create schema tests;
  create function tests.empty_tables() returns boolean
  language plpgsql set session_replication_role = replica as $$
  declare name text;
  begin
    for tries in 1..51 loop
      perform pg_stat_clear_snapshot();
      perform from pg_stat_activity where datname = current_database() and pid <> pg_backend_pid()
        and not (state = 'idle' and query in ('', '${RESET_SESSION}'));
      exit when not found;
      if tries > 50 then return false; end if;
      perform pg_sleep(0.004);
    end loop;
    for name in
      select relname from pg_class
      where relnamespace = 'public'::regnamespace and relkind = 'r'
        and relname not like 'sayso_migrations%' and pg_relation_size(oid) > 0
    loop
      execute format('delete from %I', name);
    end loop;
    insert into audit_key default values;
    delete from pgboss.job;
    delete from pgboss.schedule;
    return true;
  end $$`;
