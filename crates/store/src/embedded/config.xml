<clickhouse>
    <listen_host>127.0.0.1</listen_host>
    <http_port>{port}</http_port>
    <timezone>UTC</timezone>
    <users_config>users.xml</users_config>
    <logger>
        <console>1</console>
    </logger>

    <!-- The engine needs a default user without a password. No request without our key finds a handler, which
         keeps out other users of the machine and any web page that aims at this port. -->
    <http_handlers>
        <rule>
            <headers>
                <X-ClickHouse-User>{user}</X-ClickHouse-User>
                <X-ClickHouse-Key>{password}</X-ClickHouse-Key>
            </headers>
            <handler>
                <type>dynamic_query_handler</type>
            </handler>
        </rule>
    </http_handlers>

    <!-- The defaults are for a server that has a large machine to itself. -->
    <max_server_memory_usage_to_ram_ratio>0.7</max_server_memory_usage_to_ram_ratio>
    <mark_cache_size>134217728</mark_cache_size>
    <index_mark_cache_size>33554432</index_mark_cache_size>
    <background_pool_size>2</background_pool_size>
    <background_schedule_pool_size>8</background_schedule_pool_size>
    <background_common_pool_size>2</background_common_pool_size>
    <background_move_pool_size>1</background_move_pool_size>
    <background_fetches_pool_size>1</background_fetches_pool_size>

    <merge_tree>
        <!-- This copy is the only one. -->
        <fsync_after_insert>1</fsync_after_insert>
        <fsync_part_directory>1</fsync_part_directory>
        <min_rows_to_fsync_after_merge>1</min_rows_to_fsync_after_merge>
        <!-- Merged parts are synced, so their sources need not wait for the page cache. -->
        <old_parts_lifetime>15</old_parts_lifetime>
        <!-- These may not exceed the small pool above. -->
        <number_of_free_entries_in_pool_to_execute_mutation>2</number_of_free_entries_in_pool_to_execute_mutation>
        <number_of_free_entries_in_pool_to_execute_optimize_entire_partition>2</number_of_free_entries_in_pool_to_execute_optimize_entire_partition>
        <number_of_free_entries_in_pool_to_lower_max_size_of_merge>2</number_of_free_entries_in_pool_to_lower_max_size_of_merge>
    </merge_tree>
</clickhouse>
