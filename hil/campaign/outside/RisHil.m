classdef RisHil < handle
    % RISHIL  Drive a ris-hil bench that runs a [control] campaign.
    %   ris = RisHil();             % 127.0.0.1, port 7500
    %   ris.steer(30);
    %   trace = ris.measure();      % complex, one value for each of ris.frequencies
    %   ris.finish();               % ends the run and writes its file
    %
    % Beams and states are numbered from 0. Clearing the object switches RF off.
    % Octave needs its instrument-control package.

    properties (SetAccess = private)
        frequencies   % Hz, a row
        shape         % of a pattern
    end

    properties (Access = private)
        link
    end

    methods
        function self = RisHil(port, timeout)
            % TIMEOUT, in seconds, must outlast a move, a pause and the bench's patience.
            if nargin < 1, port = 7500; end
            if nargin < 2, timeout = 300; end
            if exist('OCTAVE_VERSION', 'builtin')
                pkg('load', 'instrument-control');
            end
            self.link = tcpclient('127.0.0.1', port, 'Timeout', timeout);
            state = self.read();
            self.frequencies = state.frequencies(:).';
            self.shape = state.shape(:).';
        end

        function reply = request(self, action, varargin)
            % Any request, with its keys as name-value pairs. A refusal is raised as an error.
            if isempty(self.link)
                error('RisHil:closed', 'The connection is closed. Make a new RisHil.');
            end
            message = struct('do', action);
            for k = 1:2:numel(varargin)
                message.(varargin{k}) = varargin{k + 1};
            end
            % After a timeout or Ctrl-C, the late reply would be taken for the next request's.
            % So the link is put back only once its reply has been read.
            connection = self.link;
            self.link = [];
            write(connection, [unicode2native(jsonencode(message), 'UTF-8'), uint8(10)]);
            bytes = uint8([]);
            while isempty(bytes) || bytes(end) ~= 10
                more = read(connection, max(1, connection.NumBytesAvailable), 'uint8');
                if isempty(more)
                    error('RisHil:closed', 'The bench did not answer.');
                end
                bytes = [bytes, uint8(more(:).')]; %#ok<AGROW>
            end
            self.link = connection;
            reply = jsondecode(native2unicode(bytes, 'UTF-8'));
            if ~reply.ok
                error('RisHil:refused', '%s', reply.error);
            end
        end

        function set(self, pattern, varargin)
            % PATTERN is a matrix of states as seen from the front, or one hex number as text.
            self.request('set', 'pattern', pattern, varargin{:});
        end

        function steer(self, azimuth, varargin)
            % In degrees. Further pairs: 'elevation', 'distance', 'surface'.
            self.request('steer', 'azimuth', azimuth, varargin{:});
        end

        function focus(self, point, varargin)
            self.request('focus', 'at', point(:).', varargin{:});
        end

        function beam(self, number)
            self.request('beam', 'beam', number);
        end

        function positions = move(self, position, varargin)
            reply = self.request('move', 'position', position, varargin{:});
            positions = reply.positions;
        end

        function [value, reply] = measure(self, varargin)
            % The first reading: a complex row, or one number. REPLY.readings has any others.
            reply = self.request('measure', varargin{:});
            if isfield(reply, 'value')
                value = reply.value;
            else
                value = complex(reply.re(:).', reply.im(:).');
            end
        end

        function state = read(self)
            state = self.request('read');
        end

        function note(self, text, values)
            % VALUES is a struct, such as what your own instrument has just read.
            if nargin < 3, values = struct(); end
            self.request('note', 'text', text, 'values', values);
        end

        function rfOff(self)
            self.request('rf_off');
        end

        function finish(self)
            self.request('end');
            self.link = [];
        end
    end
end
